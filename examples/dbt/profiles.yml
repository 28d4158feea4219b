bakery:
  target: local
  outputs:
    local:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('PGPORT', '5544') | as_number }}"
      user: postgres
      password: ""
      dbname: postgres
      schema: analytics
