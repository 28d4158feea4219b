source:
  url: ${DATABASE_URL}
lake: lake
dbt:
  manifest: target/manifest.json
  select: ["tag:lake", customer_history]
tables:
  orders: { partition_by: year }
