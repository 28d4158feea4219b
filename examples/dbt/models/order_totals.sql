{{ config(materialized='ephemeral') }}
select order_id, sum(loaves * cents) as cents
from {{ source('shop', 'order_lines') }}
group by order_id
