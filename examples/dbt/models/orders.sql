{{ config(materialized='table', tags='lake') }}
select o.*, extract(year from o.placed_on)::int as year, t.cents,
       row_number() over (partition by o.customer_id order by o.placed_on, o.order_id) as nth_order
from {{ ref('stg_orders') }} as o
left join {{ ref('order_totals') }} as t on t.order_id = o.order_id
