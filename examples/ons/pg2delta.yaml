# Solar curtailment in Brazil, every half hour: from ONS's monthly files, through Postgres, to the lake.
# Data: Operador Nacional do Sistema Elétrico (ONS), CC BY 4.0.
source:
  url: ${DATABASE_URL}

lake: lake

files:
  solar:
    # ONS_FILES may name a mirror, or a folder of downloaded files.
    url: ${ONS_FILES:-https://ons-aws-prod-opendata.s3.amazonaws.com/dataset/restricao_coff_fotovoltaica_tm}/RESTRICAO_COFF_FOTOVOLTAICA_{yyyy}_{mm}.csv
    since: 2024-04
    window: 3 months # ONS rewrites the current month and the two before it
    table: raw.restricao_solar
    key: [id_ons, din_instante]
    decimal: "."
    freshness: { every: 1 day, tolerance: 3 days, column: din_instante }

tables:
  restricao_solar:
    table: raw.restricao_solar
    exclude: [_month]
    computed:
      mes: to_char(_month, 'YYYY-MM')
    partition_by: [mes] # a revision rewrites files of its own month only
    checks:
      - unique: [id_ons, din_instante]
      - row_count: true # month by month, as are the sums
      - sums: [val_geracao, val_disponibilidade, val_geracaoreferencia]
      - accepted_values:
          id_subsistema: [N, NE, S, SE]
          cod_razaorestricao: [CNF, ENE, PAR, REL]
          cod_origemrestricao: [LOC, SIS]
