{{ config(materialized='table', tags='lake') }}
with spending as (
    select customer_id, count(*) as orders, sum(cents)::bigint as cents
    from {{ ref('orders') }}
    where state = 'paid'
    group by customer_id
)
select c.id as customer_id, c.name, s.orders, s.cents
from {{ source('shop', 'customers') }} as c
left join spending as s on s.customer_id = c.id
