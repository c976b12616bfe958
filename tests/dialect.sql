-- Each line is a query, or what follows SELECT in one. meltrun must answer it as PostgreSQL does.

-- Arithmetic
7 / 2, -7 / 2, 7 / -2, 7.0 / 2, 7 / 2.0, '7' / 2, 7::int8 / 2, 7::int2 / 2::int2, null / 2
7 % 3, -7 % 3, 7.5 % 2, mod(-7, 3), div(7, 2), div(-7.5, 2)
1 / 0
1.0 / 0
1::float / 0
1 % 0
1.5 % 0
2147483647 + 1
9223372036854775807 * 2
2 ^ 3, 2 ^ 3 ^ 2, -2 ^ 2, 2 ^ -1, power(2, 0.5), power(7, 2) / 2
(-8) ^ 0.5
0 ^ -1
log(100), log(2, 8), ln(2), log10(1000), exp(1), sqrt(2), cbrt(27), pi()
ln(0)
sqrt(-1)
round(2.5), round(3.5), round(-2.5), round(2.345, 2), round(1234.5, -2), round(7, 1)
round(7) / 2, floor(7) / 2, ceil(7) / 2, trunc(7) / 2, abs(-7) / 2, sign(7) / 2, sign(7.5) / 2
floor(7.5) / 2, ceil(-7.5), trunc(-7.5), trunc(7.567, 2), ceiling(1.2), round(7, 0) / 2
round(1.005::float::numeric, 2), round(2.5::float::numeric), round(5 / 2.0), round(10 / 3.0, 2), round(2.675::numeric, 2)
round(1.005 / 1, 2), round(201 / 200.0, 2), round(0.285 * 100 / 100, 2)
round(10 / 3.0, 2)::text, round(1 / 2.0, 2)::text, round(1.5, 3)::text, round(7, 2)::text
round(1e10::float::numeric, 6), (1 / 8.0)::numeric(5, 2), round(-201 / 200.0, 2), round(1 / 3.0, 10), round(1234 / 1.0, -2)
(5 / 2.0)::int, (7 / 2.0)::int, (1::numeric / 8 * 100)::int, (5 / 2::float)::int, (-2147483647 - 1) % -1
floor(0.3 / 0.1), 0.3 / 0.1 = 3, 0.3 / 3 = 0.1, trunc(29 / 100.0, 2), trunc(0.29::float::numeric, 2)
2.5::int, 3.5::int, (-2.5)::int, 2.5::float::int, 3.5::float::int, true::int, ' 12 '::int
'1.5'::int
'abc'::int
''::int
70000::smallint
1.23456::numeric, '1.23456'::numeric, 1.005::numeric(10, 2), 12::numeric / 5, 1.5::numeric(3), 1.23456::decimal
123.4::numeric(3, 1)
0.1::float + 0.2, 0.1 + 0.2, 0.1::real, 16777217::float, cast(16777217 as float), 16777217::double precision
1e3, 1.5e-3, 1e3 / 7
5 & 3, 5 | 3, 5 # 3, ~5, 1 << 4, 256 >> 2
@ -5, |/ 25.0, ||/ 27.0
greatest(1, null, 3), least(1, null), greatest('a', 'b'), greatest(1, 2.5), nullif(7, 1) / 2, coalesce(null, 7) / 2
width_bucket(5.35, 0.024, 10.06, 5), width_bucket(-1, 0, 10, 5), width_bucket(10, 0, 10, 5), width_bucket(3, 10, 0, 5)
gcd(12, 18), lcm(4, 6), factorial(5), degrees(1), radians(90), to_hex(255)
'NaN'::float > 1, 'Infinity'::float, 1::float / 'Infinity'
1 + '2', '2' * 1.5, 1 = '1', '10' < '9', 2 * '3'
1.5 = '1.54', 1.5 + '0.25'
1 = '1.4'

-- Casts to and from text
1.50::text, 1e20::float::text, 1.0::float::text, true::text, 100000::real::text, null::text
timestamp '2024-01-02 03:04:05.6'::text, timestamptz '2024-01-02 03:04:05+02'::text, date '2024-01-02'::text
interval '1 year 2 months 3 days 04:05:06'::text, interval '-90 minutes'::text, time '01:02'::text
array[1, null]::text, array['a b', '']::text
'abcdef'::varchar(3), 'abcdef'::char(3) as three, 'abc'::char as one, 12345::varchar(2), 'abc'::character varying as whole
't'::bool, 'yes'::bool, 'no'::boolean, '0'::bool, 1::bool
'\x4142'::bytea, length('abc'::bytea), encode('abc', 'hex'), encode('abc', 'base64'), decode('6162', 'hex')
'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid
'a' || 1, 1 || 'a', 'a' || null, 'a' || 1.0::float, 'a' || true, 'at ' || interval '1 day 2 hours', 'a' || 1.50
concat('a', null, 1, 2.0::float), concat_ws(',', 'a', null, 2.0::float)
concat(true, false), concat_ws(',', true, 1)

-- Text
length('héllo') / 2, char_length('héllo'), octet_length('héllo'), bit_length('a'), upper('a'), lower('A')
substring('hello', 2, 3), substring('hello' from 2), substring('hello' for 2), substr('hello', 0, 3)
substring('hello', -1, 3), substr('hello', -2), substring('hello', 9), substring('hello', -5, 2)
substring('hello', 2, -1)
substring('foobar' from 'o.b'), substring('foobar' from 'o(.)b'), substring('foobar' from 'x'), substring('a12', '\d+')
left('hello', 2), left('hello', -2), right('hello', 2), right('hello', -2), left('hello', 0)
split_part('a,b,c', ',', 2), split_part('a,b,c', ',', 9), split_part('a,b,c', ',', -1), split_part(null, ',', 1)
split_part('abc', '', 1), split_part('abc', '', 2), split_part('a', null, 1)
position('l' in 'hello'), position('' in 'hello'), strpos('hello', 'z'), strpos('hello', 'l') / 2
trim('  a '), trim(both 'x' from 'xax'), trim(leading 'x' from 'xax'), trim(trailing from ' a '), ltrim('xya', 'yx')
btrim('  a '), btrim('xyax', 'xy')
lpad('a', 3), rpad('a', 3), lpad('5', 3, '0'), lpad('hello', 2, 'x'), rpad('a', 4, 'xy')
initcap('hello wORLD foo-bar a1b'), reverse('abc'), repeat('ab', 2), replace('aba', 'a', ''), translate('abc', 'ab', 'x')
overlay('hello' placing 'XY' from 2 for 3), overlay('hello' placing 'XY' from 2)
ascii('a'), chr(97), md5('a'), starts_with('abc', 'a'), 'abc' ^@ 'a'
sha256('a')
quote_literal('it''s'), quote_literal(1), quote_nullable(null), quote_nullable('a'), quote_ident('A b')
format('%s and %s', 'a', 1), format('%I = %L, 100%%', 'A b', 'it''s'), format('%s|%L', null, null)
E'a\tb', $$a'b$$, 'a\b'
'a_c' like 'a\_c', 'abc' like 'a\_c', 'a%' like 'a!%' escape '!', 'ABC' ilike 'a%', 'a\c' like 'a\\c', 'a' not like 'b'
'abc' similar to 'a%', 'abc' similar to 'a.c', 'abc' similar to '(a|b)_c', 'abc' not similar to 'a', 'a1' similar to '[a-z][0-9]+'
'abc' ~ 'b', 'abc' ~ '^b', 'abc' ~* 'B', 'abc' !~ 'b', 'abc' !~* 'X', E'a\nb' ~ 'a.b', 'a1' ~ '[[:digit:]]'
'a b' ~ '\yb', 'ab' ~ '\yb'
regexp_replace('aba', 'a', 'x'), regexp_replace('aBa', 'A', 'x', 'gi'), regexp_replace('ab', '(a)(b)', '\2\1')
regexp_replace('ab', 'a', '[\&]'), regexp_replace(E'a\nb', 'a.b', 'x')
regexp_match('foobar', 'o(.)(b)'), regexp_match('foobar', 'o+'), regexp_match('a', 'x'), (regexp_match('A1', 'a(\d)', 'i'))[1]
regexp_matches('a1b2', '([a-z])(\d)', 'g')
regexp_matches('a1b2', '\d')
regexp_matches('a', 'x')
regexp_like('abc', 'B', 'i'), regexp_like('abc', 'b'), regexp_count('aba', 'a'), regexp_substr('a12', '\d+'), regexp_substr('a', 'x')
regexp_split_to_array('a b  c', '\s+')
regexp_split_to_table('a b  c', '\s+')
string_to_array('a,b', ','), string_to_array('', ','), string_to_array('abc', ''), string_to_array('ab', null)
array_to_string(array[1, null, 3], ','), array_to_string(array[1, null], ',', '*'), array_to_string('{}'::int[], ',')

-- Dates and times
date '2024-03-01' - date '2024-01-31', (date '2024-03-01' - date '2024-01-31') / 7, date '2024-01-31' + 1
date '2024-01-31' + interval '1 month', date '2024-01-01' + time '01:00', time '10:00' + interval '1 hour'
time '10:00' - time '08:30'
date '2024-03-01' - '2024-01-31'
timestamp '2024-03-01' - '2024-01-31'
timestamp '2024-03-01' + '1 day'
timestamp '2024-03-01 01:00' - timestamp '2024-01-31 02:00', timestamptz '2024-01-01' - timestamptz '2024-03-01 12:00'
(timestamptz '2024-03-01 01:00' - timestamptz '2024-01-31 02:00')::text
interval '1 day' * 1.5, interval '1 hour' / 4, 2 * interval '1 week', -interval '1 day', (interval '1 month' / 2)::text
interval '1.5 hours', interval '1' day as day, '2 mins'::interval, interval '1 day ago', '1h'::interval, (3 || ' days')::interval
age(timestamp '2024-03-01', timestamp '2021-01-31 12:00')::text, age(date '2024-03-15', date '2000-01-01')::text
extract(year from date '2024-03-01') / 10, extract(month from date '2024-03-01') / 2, date_part('day', date '2024-03-01') / 2
extract(second from timestamp '2024-01-01 00:00:05.25'), date_part('second', time '00:00:05.25')
date_part('sec', time '00:00:05.25'), extract(milliseconds from timestamp '2024-01-01 00:00:05.2505'), extract(microseconds from timestamp '2024-01-01 00:00:05.25')
extract(epoch from timestamp '2024-01-01 00:00:05.25'), extract(epoch from date '2024-01-01'), extract(epoch from timestamptz '2024-01-01 00:00+02')
extract(epoch from interval '1 day 1 hour'), extract(epoch from interval '1 year 1 month'), extract(hour from interval '50 hours')
extract(dow from date '2024-03-03'), extract(isodow from date '2024-03-03'), extract(doy from date '2024-03-03'), extract(week from date '2021-01-01')
extract(quarter from date '2024-05-01'), extract(isoyear from date '2021-01-01'), extract(century from date '2000-01-01'), extract(decade from date '2024-01-01')
extract(year from date '2024-03-01')::text, extract('Month' from date '2024-03-01') || '', extract(day from date '2024-03-09') % 7
make_date(extract(year from date '2024-03-01')::int, 1, 1), make_time(1, 2, 3.5), make_timestamp(2024, 1, 2, 3, 4, 5)
make_interval(days => 3), make_interval(0, 0, 1, 2, 3)
date_trunc('month', timestamp '2024-03-15 10:00'), date_trunc('week', timestamp '2024-03-03'), date_trunc('QUARTER', timestamptz '2024-05-15 10:00')
date_trunc('month', date '2024-03-15')
date_trunc('decade', timestamp '2024-03-15')
date_trunc('hour', interval '1 day 02:30'), date_trunc('day', timestamptz '2024-03-15 01:00+00', 'America/New_York')
date_bin('15 minutes', timestamp '2024-01-01 10:20', timestamp '2001-01-01')
date_bin('1 hour', timestamptz '2024-01-01 10:20', '2001-01-01 00:30')
'2024-01-01 10:00+02'::timestamp, '2024-01-01T10:00:00Z'::timestamp, '2024-01-01 10:00:00+02'::timestamp, '2024-01-01 23:00:00-05'::date
'2024-01-01 10:00:00.6'::timestamp(0), '2024-01-01 10:00:00.126'::timestamp(2), '2024-01-01 10:00:00.6'::timestamptz(0)
timestamp '2024-01-01 10:00' at time zone 'Europe/Berlin', timestamptz '2024-01-01 10:00+00' at time zone 'America/New_York'
timestamptz '2024-01-01 10:00+00' at time zone 'UTC+3'
timestamptz '2024-01-01 10:00+00' at time zone '+03:00'
timezone('utc', timestamptz '2024-01-01 10:00+02'), date(timestamp '2024-01-01 10:00')
'2024-02-30'::date
'soon'::date
'20240102'::date
'today'::date = current_date, 'now'::timestamptz = now(), 'yesterday'::date = current_date - 1
now() = current_timestamp, localtimestamp = now()::timestamp, clock_timestamp() >= now(), statement_timestamp() >= now()
to_timestamp(1700000000), to_timestamp(1700000000.5), isfinite(date 'infinity'), timestamp 'epoch'
to_date('2024-03-01', 'YYYY-MM-DD'), to_date('01 Mar 2024', 'DD Mon YYYY'), to_date('20240301', 'yyyymmdd'), to_date('2024-03', 'YYYY-MM')
to_timestamp('2024-03-01 13:04:05.000123', 'YYYY-MM-DD HH24:MI:SS.US'), to_timestamp('3/1/2024 1:04 PM', 'MM/DD/YYYY HH12:MI AM')
to_date('2024-03-01 10:00:00', 'YYYY-MM-DD'), to_timestamp('2024-03-01', 'YYYY-MM-DD HH24:MI:SS')
to_date('x', 'YYYY')
to_char(timestamp '2024-03-01 13:04:05.123456', 'YYYY-MM-DD HH24:MI:SS.US MS HH12 HH AM am YY')
to_char(date '2024-03-01', 'Month|MONTH|month|Mon|MON|Day|Dy|DY|FMMonth FMDD, FMDay')
to_char(date '2021-01-01', 'IYYY-IW ID D DDD Q WW W "Q"Q yyyy-mm-dd')
to_char(timestamptz '2024-03-01 13:04+02', 'YYYY-MM-DD"T"HH24:MI:SS"Z" TZ OF'), to_char(null::date, 'YYYY')
to_char(1234.5, '9,999.99'), to_char(5, '000'), to_char(-0.5, '990.00'), to_char(1234567.891, 'FM999,999,990.00'), to_char(0.5, '9.9')
to_char(12, '9,999'), to_char(12345, '99'), to_char(1.5, 'FM9.99'), to_char(0, '999'), to_char(12.345, 'FM990.0%'), to_char(-3, 'FM00')
to_char(-1234.5, 'FM$999,990.00'), to_char(0, 'FM999.00'), to_char(12, 'FM999.'), to_char(123456, '9,999.99'), to_char(5, '9099')
to_char(interval '1 hour 5 minutes', 'HH24:MI:SS')

-- Arrays
array[1, 2] || 3, 0 || array[1], array[1] || array[2], array[1] || null::int[], array[1] || '{2}'
(array[1, 2, 3])[1], (array[1, 2, 3])[0], (array[1, 2, 3])[-1], (array[1, 2, 3])[4], (array[1, 2, 3])[2:3]
(array[1, 2, 3])[0:2], (array[1, 2, 3])[-1:2], (array[1, 2, 3])[2:], (array[1, 2, 3])[:-1]
'{1,2,NULL}'::int[], '{"a b",c}'::text[], '{}'::int[], array[]::text[], array[1.5, 2]
array_length(array[1, 2], 1), array_length('{}'::int[], 1), cardinality(array[1, 2]), cardinality('{}'::int[]), array_length(array[1], 2)
array_append(array[1], 2), array_prepend(0, array[1]), array_cat(array[1], array[2]), array_position(array['a', 'b'], 'b'), array_position(array[1], 5)
array_remove(array[1, 2, null], 2), array_replace(array[1, 2], 2, 3), array_upper(array[5], 1), array_lower(array[5], 1)
array[1, 2] @> array[1], array[1] <@ array[1, 2], array[1] && array[2], array[1, 2] = array[1, 2]
array[1, 2] @> '{1}', array['a'] && '{a,b}'
array[1, 2] = '{1,2}'
1 = any(array[1, 2]), 3 = any(array[1, null]), 3 > all(array[1, 2]), 1 <> all('{2,3}'), 1 = any('{1,2}'), 1 = any('{}'::int[])
1 = any(null::int[]), 1 <> all(null::int[])
array(select generate_series(1, 3))
unnest(array[1, 2]), unnest(array['a'])
generate_series(1, 5, 2) / 2
select * from generate_series(1, 3)
select g, g / 2 from generate_series(3, 1, -1) g
select * from generate_series(date '2024-01-01', date '2024-01-03', interval '1 day') d
select * from generate_series('2024-01-01'::timestamp, '2024-01-02', '12 hours')
select * from unnest(array['a', 'b']) with ordinality as u(v, n)
select * from unnest(array[1, 2])
select * from regexp_split_to_table('a b', ' ') w

-- JSON
'{"a": {"b": 1}}'::json -> 'a' ->> 'b', '{"a": "x"}'::jsonb -> 'a', '[1, 2]'::json -> 1, '[1, 2]'::json ->> -1, '{"a": null}'::json ->> 'a'
'{"a": 1}'::json ->> '$.a', '{"$.a": 1}'::json ->> '$.a', '{"a.b": 1}'::json ->> 'a.b', '{"/a": 1, "a": 2}'::json ->> '/a'
'{"0": 1}'::json ->> 0, '{"0": 1}'::json ->> '0', '{"*": 1}'::json ->> '*'
'{"a": 1}'::json ->> 'a' = '1' and true, true and '{"a": 1}'::json ->> 'a' = '1', 'x' || ('{"a": 1}'::json ->> 'a')
'{"a": [5, 6]}'::json #> '{a,1}', '{"a": {"b": "x"}}'::jsonb #>> '{a,b}', '{"a": 1}'::json #>> array['a']::text[]
'{"a": 1, "b": 2}'::jsonb @> '{"a": 1}', '{"a": {"b": 1}}'::jsonb @> '{"b": 1}'
'{"a": 1}'::jsonb ? 'a', '{"a": 1}'::jsonb ? 'b'
json_build_object('a', 1, 'b', 'x', 'c', null), jsonb_build_object('a', array[1]), json_build_array(1, 'a'), jsonb_build_array()
to_json('a'::text), to_jsonb(1.5), to_json(array[1, 2]), to_json(null::int)
json_typeof('1'), jsonb_typeof('"a"'), json_typeof('[]'), json_typeof('{}'), json_typeof('null'), json_typeof('true'), json_typeof('1.5')
json_array_length('[1, 2]') / 2, jsonb_array_length('[]'), json_extract_path_text('{"a": {"b": 1}}', 'a', 'b'), jsonb_extract_path('{"a": 1}', 'a')
json_extract_path_text('{"a": "x"}', 'a'), json_extract_path('{"a": [1]}', 'a', '0')
json_array_elements('[1, "a"]'), jsonb_array_elements_text('[1, "a"]'), json_object_keys('{"a": 1}')
select * from jsonb_array_elements_text('["a", "b"]')
select e ->> 'a' from json_array_elements('[{"a": 1}]') e
select key, value from json_each('{"a": 1}')
'{'::json

-- Tables
select id, n, big, amount, ratio, name, paid, day, at, tags from shop.orders order by id
select id, n / 2, n % 2, amount / 2, ratio / 2, big / 2, n / ratio, n * 100 / 7, amount * n, amount + ratio from shop.orders order by id
select sum(n) / 2, sum(big) / 2, count(*) / 2, sum(n) / count(*), max(n) / 2, sum(amount) / 3, sum(distinct n) / 2 from shop.orders
select sum(case when n > 1 then 1 else 0 end) / 2, sum(length(name)) / 2, sum(1) / 3, sum(n) filter (where id > 1) / 3 from shop.orders
select sum(day - date '2024-01-01') / 7, sum(extract(month from day)) / 7, sum(cardinality(tags)) / 7 from shop.orders
select sum(c) / 3 from (select count(*) c from shop.orders group by name) s
select sum(n) over (order by id) / 2, row_number() over (order by id) / 2, sum(big) over () / 2, lag(n) over (order by id) / 2 from shop.orders order by id
select sum(sum(n)) over () / 3, sum(count(*)) over (order by name) / 3 from shop.orders group by name order by name
select avg(n), avg(amount), round(avg(n), 2), round(avg(amount), 1), avg(ratio), round(100.0 * count(n) / count(*), 1) from shop.orders
select avg(at - timestamp '2024-01-01') from shop.orders
select stddev(n), stddev_pop(n), variance(n), var_pop(ratio), corr(n, ratio), covar_pop(n, id), regr_slope(n, id), regr_count(n, id) from shop.orders
select stddev(n), corr(n, id), regr_slope(n, id), sum(n), array_agg(n), string_agg(name, ',') from shop.orders where id = 1
select percentile_cont(0.5) within group (order by n), percentile_disc(0.5) within group (order by n), percentile_cont(0.25) within group (order by n desc) from shop.orders
select percentile_cont(0.33) within group (order by amount), percentile_cont(array[0.1, 0.9]) within group (order by n) from shop.orders
select mode() within group (order by name), mode() within group (order by n), mode() within group (order by id desc) from shop.orders
select bool_and(paid), bool_or(paid), every(paid), bit_or(n), count(distinct name), min(day), max(name) from shop.orders
select array_agg(n order by n desc), string_agg(name, ',' order by name desc), array_agg(distinct name order by name) from shop.orders
select json_agg(n order by id), jsonb_agg(name order by id) filter (where id < 3), json_agg(n) filter (where false) from shop.orders
select string_agg(distinct name, ','), array_agg(distinct n), json_agg(distinct n) from shop.orders
select json_object_agg(id, n), jsonb_object_agg(id, name) from shop.orders
select row_to_json(s), to_jsonb(s) from (select id, name from shop.orders order by id) s
select n from shop.orders order by n
select n from shop.orders order by n desc limit 2
select n from shop.orders order by n desc nulls last offset 1 fetch first 2 rows only
select n from shop.orders union select 1 order by 1 desc
select id, rank() over (order by n desc), ntile(2) over w, first_value(n) over w from shop.orders window w as (order by n desc, id) order by id
select distinct on (name) name, n from shop.orders order by name, n desc
select name from shop.orders order by name collate "C"
select n / 2 as half, count(*) from shop.orders group by half order by half
select n / 2, sum(n) from shop.orders group by n / 2 having sum(n) / 2 > 0 order by n / 2
select n / 2 as n, count(*) from shop.orders group by n order by n, 2
select n / 2 from shop.orders order by n desc
select sum(n), name from shop.orders group by name order by sum(n) desc, 2
select distinct n::text from shop.orders order by n::text
select -n as n, n + 1 from shop.orders order by n + 0
select lower(name), upper(name) from shop.orders order by lower, id
select name, grouping(name), count(*) from shop.orders group by rollup (name) order by 2, 1
select date_trunc('month', at) as at, count(*) from shop.orders group by date_trunc('month', at) order by 1
select to_char(at, 'YYYY-MM'), count(*) from shop.orders group by to_char(at, 'YYYY-MM') order by 1
select floor(extract(epoch from at) / 300) * 300 as time, avg(ratio) from shop.orders group by 1 order by 1
select (date_trunc('week', at + interval '1 day') + interval '-1 day')::date, cast(extract(hour from at) as integer) from shop.orders order by id
select id from shop.orders where at >= to_timestamp('2024-02-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') order by id
select id from shop.orders where at between '2024-01-01T00:00:00Z' and '2024-02-29T23:00:00.5Z' order by id
select id from shop.orders where at > '2024-01-15 11:00:00+02' order by id
select id from shop.orders where day < '2024-01-15 10:00' or day in ('2024-02-29') order by id
select id from shop.orders where amount = '10.504' or n in ('7') or paid = 't' order by id
select id from shop.orders where amount > '10.499' and amount < '10.501' order by id
select id from shop.orders where n not in (7, null) or n is not distinct from null or paid is unknown order by id
select id, tags[1], 'a' = any(tags), array_length(tags, 1), tags || 'z'::text, tags @> '{a}' from shop.orders order by id
select id, tag from shop.orders, unnest(tags) tag order by 1, 2
select id, doc ->> 'k', doc -> 'k', (doc ->> 'v')::int / 2 from shop.orders where doc ->> 'k' is not null and id > 0 order by id
select o.id, l.m from shop.orders o left join lateral (select max(n) m from shop.orders where id < o.id) l on true order by 1
select id, n::numeric / 3, ratio::numeric, amount::int, ratio::int, amount::text, ratio::text, at::date, at::text from shop.orders order by id
select round(ratio::numeric, 1), round(amount), round(n::numeric / 4, 1), round(amount / n, 2) from shop.orders order by id
select case when n = 0 then null else 10 / n end, 10 / nullif(n, 0) from (values (0), (3)) v(n)
select nothing from shop.orders
select nothing::text from shop.orders
select n::text from shop.orders order by n + 0
select n::text, count(*) from shop.orders group by n having n > 0 order by 1
select avg(id)::int, (avg(id) over ())::int from shop.orders group by id having id = 1
select avg(id)::int, round(avg(id)), sum(n) / (select count(*) from shop.orders), (select max(n) from shop.orders) || 'x' from shop.orders
select id, (select sum(p.n) / 2 + o.n / 2 from shop.orders p where p.id < o.id) from shop.orders o order by 1
select id from shop.orders where n / 2 > (select avg(n) / 2 from shop.orders) or name || 'x' = 'Annx' order by 1
select name, json_agg(json_build_object('id', id, 'n', n / 2) order by id) from shop.orders group by 1 order by 1
select substring(name, n, 2), substring(name from id), split_part(name, 'o', id), name ~ name, name like name from shop.orders order by id
select to_char(at, 'Dy HH24:MI'), to_char(amount, '990.0'), to_char(day, 'MM/DD'), format('%s:%s', id, paid), initcap(name) from shop.orders order by id
select regexp_match(name, '(.)o'), tags[n - 6], array_remove(tags, 'a'), doc ? 'k', doc @> '{"v": 7}', doc #>> '{k}' from shop.orders order by id
select make_date(2024, extract(month from day)::int, 1), day - extract(dow from day)::int, extract(hour from at) * interval '1 hour' from shop.orders order by id
select extract(year from at) * 100 + extract(month from at), round(extract(epoch from at - day) / 3600, 1), ceil(extract(day from at) / 7) from shop.orders order by id
select id, not ('a' = any(tags)), 'a' <> all(tags), name = any(tags) from shop.orders order by id
select id, e from shop.orders, jsonb_array_elements_text(to_jsonb(tags)) e order by 1, 2
select date_bin('1 hour', at, '2001-01-01'), at at time zone 'Asia/Tokyo', age(at, day)::text from shop.orders order by id
select round(sum(amount) / 7, 2) * 100, round(sum(amount), 1) * round(avg(amount), 2), coalesce(sum(n) / nullif(count(*), 0), 0) from shop.orders
select sum(n) / count(n), avg(n), sum(amount) / count(n) from shop.orders where false
select * from shop.nothing
select name, n from shop.orders group by name
select (select n from shop.orders)
nothing(1)
1 +

-- Names of columns
1, 'a', null, true, 1 + 1, -1, 1::int, 'a'::text, 1::int::text, date '2024-01-01', interval '1 day', 1::bigint, 1::float, 1::bool
(select 1), (select 1 as a), exists(select 1), case when true then 1 end, coalesce(1), nullif(1, 2), 1 as "A", 1 as B, 1 in (1)
current_date - current_date, current_date > '2000-01-01', 'a' like 'b' escape '!', 1 is null, not true
select count(*), sum(n), max(n)::text, (min(n)), count(*) over () from shop.orders
select ID, o.Name, n::text, (n), tags[1] from shop.orders O order by 1
select * from (values (1, 'a')) v
values (1, 'a'), (2, 'b')
with recursive r(n) as (select 20 union all select n / 2 from r where n > 1) select * from r
