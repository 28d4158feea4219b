-- The application's tables, with synthetic data.
create schema shop;
create table shop.customers (id int primary key, name text not null, town text not null);
create table shop.orders (id int primary key, customer_id int not null references shop.customers, placed_on date not null, state text not null);
create table shop.order_lines (id int primary key, order_id int not null references shop.orders, loaves int not null, cents int not null);
create index on shop.orders (customer_id);
create index on shop.orders (placed_on);
create index on shop.order_lines (order_id);

insert into shop.customers select n, 'Customer ' || n, 'Town ' || n % 4 from generate_series(1, 40) as n;
insert into shop.orders select n, 1 + n % 40, date '2024-12-01' + n % 60, 'paid' from generate_series(1, 200) as n;
insert into shop.order_lines select n, 1 + n % 200, 1 + n % 3, 250 + 10 * (n % 7) from generate_series(1, 500) as n;
