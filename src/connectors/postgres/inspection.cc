#include "connectors/postgres/inspection.h"

#include <fmt/ranges.h>

namespace meltrun::ingest::postgres {
namespace {

constexpr const char* kListTablesQuery = R"(
SELECT coalesce(json_agg(json_build_array(c.oid::bigint, nspname, relname, relpersistence = 'u',
    relname IN ('iceberg_tables', 'iceberg_namespace_properties')
    OR EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'),
    CASE WHEN relkind = 'p' THEN ARRAY (
      WITH RECURSIVE tree (oid) AS (SELECT c.oid UNION ALL SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid)
      SELECT oid::bigint FROM tree WHERE oid <> c.oid) ELSE '{}' END)
  ORDER BY nspname, relname), '[]')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' AND c.oid >= 16384)";

// A table can publish changes if each of its leaves has a replica identity. Partitions that are yet to be created get
// none but from a primary key. Attaching a table updates its columns' rows, while creating a partition writes them in
// the same command as its type's. A crash resets all statistics, the archiver's too, and resetting a table's counts as
// a reset of its database's. A standby's statistics lack the primary's changes.
constexpr const char* kInspectTablesQuery = R"(
WITH RECURSIVE tree (root, oid, stamp, was_attached) AS (
  SELECT oid, oid, 0::bigint, false FROM unnest($1::oid[]) oid
  UNION ALL
  SELECT root, inhrelid, greatest(stamp, i.xmin::text::bigint), was_attached OR NOT EXISTS (
    SELECT FROM pg_attribute a JOIN pg_type t ON t.oid = reltype
    WHERE attrelid = c.oid AND attnum > 0 AND a.xmin = t.xmin AND a.cmin = t.cmin)
  FROM tree JOIN pg_inherits i ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid WHERE relispartition
), leaves AS (
  SELECT root,
    coalesce(json_agg(json_build_object('oid', c.oid::bigint, 'file', relfilenode::bigint, 'stamp', stamp,
      'was_attached', was_attached) ORDER BY c.oid) FILTER (WHERE relispartition), '[]') AS partitions,
    array_agg(c.oid) AS oids, string_agg(DISTINCT relreplident::text, '') AS identities,
    bool_or(relkind = 'f' OR relpersistence = 'u') AS has_unlogged,
    min(amname::text) FILTER (WHERE amhandler <> 'heap_tableam_handler'::regproc
                                AND amname !~ '^(orioledb|tde_heap)') AS unlogged_storage,
    sum(pg_stat_get_tuples_updated(c.oid) + pg_stat_get_tuples_deleted(c.oid)) AS changes
  FROM tree JOIN pg_class c USING (oid) LEFT JOIN pg_am am ON am.oid = relam WHERE relkind <> 'p' GROUP BY root
), nesting (declared, type, modifier, arrays, depth) AS (
  SELECT DISTINCT atttypid, atttypid, -1, 0, 0 FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0
  UNION ALL
  SELECT declared, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END, greatest(modifier, typtypmod),
    arrays + (typtype <> 'd')::int, depth + 1
  FROM nesting JOIN pg_type t ON t.oid = type
  WHERE typtype = 'd' OR (typinput = 'array_in'::regproc AND typdelim = ',' AND arrays = 0)
), within (outer_type, type) AS (
  SELECT type, type FROM nesting WHERE type >= 16384
  UNION
  SELECT outer_type, part FROM within JOIN pg_type t ON t.oid = type, LATERAL (
    VALUES (typbasetype), (typelem)
    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
    UNION ALL SELECT rngsubtype FROM pg_range r WHERE t.oid IN (rngtypid, (to_json(r)->>'rngmultitypid')::oid)) parts (part)
  WHERE part >= 16384
), inner_stamps AS MATERIALIZED (
  SELECT outer_type, hashtextextended(string_agg(part, ',' ORDER BY part COLLATE "C"), 0) AS inner_stamp
  FROM within JOIN pg_type t ON t.oid = type, LATERAL (
    SELECT e.oid || '@' || e.xmin FROM pg_enum e WHERE enumtypid = type AND type <> outer_type
    UNION ALL SELECT concat_ws(' ', type, attnum, atttypid) FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0) parts (part)
  GROUP BY outer_type
), types AS MATERIALIZED (
  SELECT DISTINCT ON (declared) nesting.*,
    ARRAY (SELECT oid || ' ' || enumlabel FROM pg_enum WHERE enumtypid = type ORDER BY oid)
    || ARRAY (SELECT string_agg(attnum || ' ' || atttypid, ', ' ORDER BY attnum)
              FROM pg_attribute JOIN pg_type t ON attrelid = typrelid WHERE t.oid = type AND attnum > 0 GROUP BY t.oid) AS parts,
    ARRAY (SELECT oid || '@' || xmin FROM pg_enum WHERE enumtypid = type ORDER BY oid) AS label_stamps, inner_stamp
  FROM nesting LEFT JOIN inner_stamps ON outer_type = type ORDER BY declared, depth DESC
), columns AS (
  SELECT attrelid AS root, bool_or(attgenerated = 'v') AS has_virtual,
    json_agg(json_build_object('number', attnum, 'name', attname, 'type', type::bigint,
      'modifier', greatest(atttypmod, modifier), 'dimensions', arrays * greatest(attndims, 1), 'parts', parts,
      'label_stamps', label_stamps, 'inner_stamp', coalesce(inner_stamp, 0),
      'stamp', a.xmin::text::bigint, 'fills_old_rows', old_values <> '{{}}') ORDER BY attnum) FILTER (WHERE is_sent) AS sent,
    json_agg(json_build_array(attnum, old_values[1])) FILTER (WHERE cardinality(old_values) = 1) AS values_of_old_rows,
    json_agg(attname ORDER BY attnum) FILTER (WHERE NOT is_sent) AS left_out
  FROM pg_attribute a JOIN types ON declared = atttypid LEFT JOIN leaves ON root = attrelid,
    LATERAL (SELECT attgenerated = '' OR (attgenerated = 's' AND $3)) sending (is_sent),
    LATERAL (SELECT ARRAY (SELECT DISTINCT array_to_string(attmissingval, '') FROM pg_attribute own
      WHERE own.attrelid = ANY (oids) AND own.attname = a.attname AND own.atthasmissing) OFFSET 0) missing (old_values)
  WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped GROUP BY attrelid
), publication_page AS MATERIALIZED (
  SELECT array_agg(place[1]::int ORDER BY place[1]) AS slots, max(place[0]) = 0 AND max(place[1]) < 50 AS has_room,
    (SELECT concat_ws(' ', pg_relation_filenode(relid), last_vacuum, last_autovacuum)
     FROM pg_stat_sys_tables WHERE relid = 'pg_publication'::regclass) AS upkeep
  FROM (SELECT ctid::text::point AS place FROM pg_publication) places
)
SELECT coalesce(json_agg(json_build_object(
  'database', current_database(), 'schema', nspname, 'name', relname, 'oid', c.oid::bigint, 'file', relfilenode::bigint,
  'partitions', coalesce(partitions, '[]'), 'column_count', relnatts, 'columns', coalesce(sent, '[]'), 'key', key,
  'key_stamp', coalesce((SELECT min(oid) FROM pg_constraint
    WHERE conrelid = c.oid AND conindid = key_index.indexrelid AND contype IN ('p', 'u')), key_index.indexrelid, 0)::bigint,
  'sends_changes', sends_changes,
  'statistics_stamp', CASE WHEN sends_changes THEN '' ELSE (
    SELECT concat(a.stats_reset, '/', pg_stat_get_db_stat_reset_time(d.oid))
    FROM pg_stat_archiver a, pg_database d WHERE datname = current_database()) END,
  'schema_stamp', CASE WHEN is_unlisted THEN (SELECT coalesce(max(xmin::text::bigint), 1) FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_namespace'::regclass) ELSE 0 END,
  'has_children', EXISTS (SELECT FROM pg_inherits JOIN pg_class child ON child.oid = inhrelid
    WHERE inhparent = c.oid AND NOT child.relispartition AND child.relpersistence <> 't'),
  'is_distributed', {is_distributed}, 'unlogged_storage', coalesce(unlogged_storage, ''),
  'membership', coalesce(member.stamp, 0), 'publication', coalesce(pubname, ''),
  'publication_row', CASE WHEN has_room AND listing IS NOT NULL AND NOT pg_is_in_recovery() THEN json_build_object('listing', listing, 'slot', slot,
    'slots', slots, 'upkeep', upkeep, 'was_vacuumed', upkeep ~ ' ') ELSE '{{}}' END,
  'values_of_old_rows', coalesce(values_of_old_rows, '[]'), 'publication_options', options,
  'has_full_identity', coalesce(identities, '') = 'f',
  'is_filtered', coalesce(is_filtered, false),
  'is_readable', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'),
  'is_owned', pg_has_role(relowner, 'USAGE'), 'hides_rows', row_security_active(c.oid),
  'has_virtual_columns', has_virtual IS TRUE, 'has_unlogged_partitions', has_unlogged IS TRUE,
  'has_had_changes', coalesce(changes, 0) > 0 OR NOT current_setting('track_counts')::bool OR pg_is_in_recovery(),
  'is_locked', c.oid IN (SELECT relation FROM pg_locks WHERE relation IS NOT NULL AND mode !~ '^(AccessShare|Row|SIRead)'),
  'left_out', coalesce(left_out, '[]')) ORDER BY nspname, relname), '[]')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
CROSS JOIN publication_page LEFT JOIN leaves ON leaves.root = c.oid LEFT JOIN columns ON columns.root = c.oid
LEFT JOIN pg_index key_index ON indrelid = c.oid AND indimmediate AND indisvalid
  AND CASE WHEN relreplident = 'i' AND relkind = 'r' THEN indisreplident ELSE indisprimary END
CROSS JOIN LATERAL (SELECT ARRAY (
  SELECT attname FROM unnest(indkey) WITH ORDINALITY part (number, place), pg_attribute
  WHERE place <= indnkeyatts AND attrelid = c.oid AND attnum = number ORDER BY place) OFFSET 0) keys (key)
CROSS JOIN LATERAL (SELECT coalesce(NOT (has_virtual AND identities ~ 'f') AND CASE
  WHEN relkind = 'p' THEN key <> '{{}}' AND coalesce(identities, '') !~ '[ni]'
  ELSE relreplident = 'f' OR (relreplident <> 'n' AND key <> '{{}}') END, false)) sending (sends_changes)
LEFT JOIN LATERAL (
  SELECT pubname, coalesce(r.oid, s.oid, p.oid)::bigint + p.xmin::text::bigint AS stamp, r.oid IS NULL AS is_unlisted,
    coalesce(r.oid, s.oid, p.oid)::bigint AS listing, (p.ctid::text::point)[1]::int AS slot, to_json(p) AS options,
    coalesce(to_json(r)->>'prqual', to_json(r)->>'prattrs') IS NOT NULL AS is_filtered
  FROM pg_publication p LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid
  LEFT JOIN {published_schemas} s ON pnpubid = p.oid AND pnnspid = relnamespace
  WHERE pubname = ANY ($2) AND (puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL) ORDER BY pubname LIMIT 1) member ON true
WHERE c.oid = ANY ($1))";

}  // namespace

std::vector<ListedTable> ListTables(Database& database) {
  std::vector<ListedTable> tables;
  for (const Json& one : database.QueryJson(kListTablesQuery))
    tables.push_back({one[0], one[1], one[2], one[3], one[4], one[5]});
  return tables;
}

std::vector<InspectedTable> Inspect(Database& database, std::span<const Oid> tables,
                                    const std::vector<std::string>& publications, bool has_generated_columns) {
  const std::string_view published_schemas = database.version() >= 15
                                                 ? "pg_publication_namespace"
                                                 : "(SELECT 0::oid AS oid, 0::oid AS pnpubid, 0::oid AS pnnspid)";
  const bool has_citus = database.QueryJson("SELECT to_json(to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL)");
  const std::string_view is_distributed =
      has_citus ? "EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = c.oid)" : "false";
  const std::string query = fmt::format(kInspectTablesQuery, fmt::arg("published_schemas", published_schemas),
                                        fmt::arg("is_distributed", is_distributed));
  const Database::Values parameters = {fmt::format("{{{}}}", fmt::join(tables, ",")),
                                       fmt::format("{{{:?}}}", fmt::join(publications, ",")),
                                       has_generated_columns ? "true" : "false"};
  std::vector<InspectedTable> inspected;
  for (const Json& one : database.QueryJson(query, parameters)) {
    if (one["is_readable"].is_null()) continue;  // It was dropped while the query ran.
    inspected.push_back({TableDefinition::FromJson(one), one["publication"], one["is_filtered"], one["is_readable"],
                         one["is_owned"], one["hides_rows"], one["has_virtual_columns"], one["has_unlogged_partitions"],
                         one["is_locked"], one["has_had_changes"], one["left_out"], one["has_children"],
                         one["is_distributed"], one["unlogged_storage"], one["has_full_identity"],
                         one["publication_options"]});
    one["values_of_old_rows"].get_to(inspected.back().definition.values_of_old_rows);
  }
  return inspected;
}

}  // namespace meltrun::ingest::postgres
