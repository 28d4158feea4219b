{% snapshot customer_history %}
{{ config(unique_key='id', strategy='check', check_cols='all') }}
select id, name, town from {{ source('shop', 'customers') }}
{% endsnapshot %}
