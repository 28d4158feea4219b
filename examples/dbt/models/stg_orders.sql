select id as order_id, customer_id, placed_on, state
from {{ source('shop', 'orders') }}
