sources:
  - name: shop
    tables: [{ name: customers }, { name: orders }, { name: order_lines }]

models:
  - name: customers
    description: One row for each customer.
    columns:
      - name: customer_id
        data_tests: [unique]
      - name: cents
        description: What the customer has paid.
  - name: orders
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - relationships:
              arguments: { to: ref('customers'), field: customer_id }
      - name: state
        data_tests:
          - accepted_values:
              arguments: { values: [paid, refunded] }
