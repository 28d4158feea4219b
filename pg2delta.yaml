# yaml-language-server: $schema=pg2delta.schema.json
# The council pipeline: the curation database (sql/) as Delta tables in data/silver.
# docs/configuration.md explains every key.
source:
  url: ${CONSELHOS_DATABASE_URL}
  slot: conselhos_lake

lake: data/silver

tables:
  atos:
    query_file: sql/lake/atos.sql
    key: [ato_id]
    partition_by: [ano]
    ingested_at_column: dt_ingest
    retain: forever # a published figure can always be traced to the version behind it

    # A closed month is published 10 to 15 days after its end.
    freshness: { every: 1 month, tolerance: 20 days, column: data_publicacao }

    checks:
      - not_null: [data_publicacao, orgao_id, orgao_nome]
      - accepted_values:
          origem: [DOU, PLANILHA]
          tipologia_sigla: [DEF, FISC, GEST, AUTO, IP, "99"]
          revisor_tipo: [HUMANO, PIPELINE]
      - row_count: true

  # The days of the gazette that were read, by which the report tells a council's silence from a gap in the data.
  edicoes:
    table: public.edicao
    retain: forever

  # Every known council, with its attributes and how many of its articles await review.
  conselhos:
    query_file: sql/lake/conselhos.sql
    key: [orgao_id]
    retain: forever
