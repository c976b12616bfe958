#include "sql/postgres/system_catalog.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <array>

namespace meltrun::sql::postgres {
namespace {

struct SystemTable {
  std::string_view name;
  const char* definition;
};

// The session's user owns everything, and has the OID 10. The one database has the OID 5. pg_catalog is namespace 11.
constexpr auto kSystemTables = std::to_array<SystemTable>({
    {"pg_namespace",
     "SELECT oid, name AS nspname, 10::oid AS nspowner, NULL::text[] AS nspacl FROM meltrun_namespaces()"},
    {"pg_class", R"(
      SELECT oid, relname, relnamespace, 0::oid AS reltype, 0::oid AS reloftype, 10::oid AS relowner,
        (CASE relkind WHEN 'r' THEN 2 WHEN 'i' THEN 403 ELSE 0 END)::oid AS relam, oid AS relfilenode,
        0::oid AS reltablespace, (bytes / 8192)::int4 AS relpages, row_count::float4 AS reltuples, 0 AS relallvisible,
        0::oid AS reltoastrelid, relhasindex, false AS relisshared, 'p' AS relpersistence, relkind,
        relnatts::int2 AS relnatts, 0::int2 AS relchecks, false AS relhasrules, false AS relhastriggers,
        false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity, true AS relispopulated,
        CASE relkind WHEN 'r' THEN 'd' ELSE 'n' END AS relreplident, false AS relispartition,
        NULL::text[] AS relacl, NULL::text[] AS reloptions, NULL::text AS relpartbound
      FROM (SELECT oid, name, namespace, kind, len(key) > 0, column_count, row_count, bytes FROM meltrun_relations()
            UNION ALL
            SELECT (oid + 1)::oid, name || '_pkey', namespace, 'i', false, len(key), row_count, 0
            FROM meltrun_relations() WHERE len(key) > 0)
        AS t(oid, relname, relnamespace, relkind, relhasindex, relnatts, row_count, bytes))"},
    {"pg_attribute", R"(
      SELECT attrelid, name AS attname, type AS atttypid, length AS attlen, attnum, modifier AS atttypmod,
        is_array::int2 AS attndims, length BETWEEN 1 AND 8 AS attbyval, 'i' AS attalign,
        CASE WHEN length < 0 THEN 'x' ELSE 'p' END AS attstorage, '' AS attcompression,
        is_required AND attrelid = relation AS attnotnull, false AS atthasdef, false AS atthasmissing, '' AS attidentity,
        '' AS attgenerated, false AS attisdropped, true AS attislocal, 0::int2 AS attinhcount,
        (-1)::int2 AS attstattarget, (CASE WHEN type IN (25, 1009) THEN 100 ELSE 0 END)::oid AS attcollation,
        NULL::text[] AS attacl, NULL::text[] AS attoptions, NULL::text[] AS attfdwoptions
      FROM (SELECT relation AS attrelid, number AS attnum, * FROM meltrun_columns()
            UNION ALL
            SELECT (relation + 1)::oid, key_position, * FROM meltrun_columns() WHERE key_position > 0))"},
    {"pg_type", R"(
      SELECT oid, name AS typname, 11::oid AS typnamespace, 10::oid AS typowner, length AS typlen,
        length BETWEEN 1 AND 8 AS typbyval, 'b' AS typtype, category AS typcategory, false AS typispreferred,
        true AS typisdefined, ',' AS typdelim, 0::oid AS typrelid, element AS typelem, array_type AS typarray,
        CASE WHEN element > 0 THEN 'array_subscript_handler' ELSE '-' END AS typsubscript,
        prefix || 'in' AS typinput, prefix || 'out' AS typoutput, prefix || 'recv' AS typreceive,
        prefix || 'send' AS typsend, '-' AS typmodin, '-' AS typmodout, '-' AS typanalyze, 'i' AS typalign,
        CASE WHEN length < 0 THEN 'x' ELSE 'p' END AS typstorage, false AS typnotnull, 0::oid AS typbasetype,
        -1 AS typtypmod, 0 AS typndims, (CASE WHEN oid IN (25, 1009) THEN 100 ELSE 0 END)::oid AS typcollation,
        NULL::text AS typdefaultbin, NULL::text AS typdefault, NULL::text[] AS typacl
      FROM (SELECT *, CASE WHEN element > 0 THEN 'array_'
                           WHEN category IN ('D', 'T') OR name IN ('numeric', 'uuid', 'json', 'jsonb') THEN name || '_'
                           ELSE name END AS prefix
            FROM meltrun_types()))"},
    // Clients tell an array by the function that reads it.
    {"pg_proc", R"(
      SELECT 2400::oid AS oid, 'array_recv' AS proname, 11::oid AS pronamespace, 10::oid AS proowner, 12::oid AS prolang,
        1::float4 AS procost, 0::float4 AS prorows, 0::oid AS provariadic, 'f' AS prokind, false AS prosecdef,
        false AS proleakproof, true AS proisstrict, false AS proretset, 's' AS provolatile, 's' AS proparallel,
        0::int2 AS pronargs, 2277::oid AS prorettype, '{}'::oid[] AS proargtypes, NULL::oid[] AS proallargtypes,
        NULL::text[] AS proargmodes, NULL::text[] AS proargnames, 'array_recv' AS prosrc, NULL::text AS probin,
        NULL::text[] AS proconfig, NULL::text[] AS proacl)"},
    {"pg_index", R"(
      SELECT (oid + 1)::oid AS indexrelid, oid AS indrelid, len(key)::int2 AS indnatts, len(key)::int2 AS indnkeyatts,
        true AS indisunique, false AS indnullsnotdistinct, true AS indisprimary, false AS indisexclusion,
        true AS indimmediate, false AS indisclustered, true AS indisvalid, false AS indcheckxmin, true AS indisready,
        true AS indislive, false AS indisreplident, key AS indkey, zeros::oid[] AS indcollation,
        zeros::oid[] AS indclass, zeros::int2[] AS indoption, NULL::text AS indexprs, NULL::text AS indpred
      FROM (SELECT *, list_resize([0], len(key), 0) AS zeros FROM meltrun_relations() WHERE len(key) > 0))"},
    {"pg_constraint", R"(
      SELECT (oid + 2)::oid AS oid, name || '_pkey' AS conname, namespace AS connamespace, 'p' AS contype,
        false AS condeferrable, false AS condeferred, true AS convalidated, r.oid AS conrelid, 0::oid AS contypid,
        (r.oid + 1)::oid AS conindid, 0::oid AS conparentid, 0::oid AS confrelid, ' ' AS confupdtype,
        ' ' AS confdeltype, ' ' AS confmatchtype, true AS conislocal, 0::int2 AS coninhcount, true AS connoinherit,
        key AS conkey, NULL::int2[] AS confkey, NULL::oid[] AS conexclop, NULL::text AS conbin
      FROM meltrun_relations() r WHERE len(key) > 0)"},
    {"pg_description", R"(
      SELECT oid AS objoid, 1259::oid AS classoid, 0 AS objsubid, comment AS description
      FROM meltrun_relations() WHERE comment IS NOT NULL
      UNION ALL SELECT relation, 1259::oid, number, comment FROM meltrun_columns() WHERE comment IS NOT NULL)"},
    {"pg_database", R"(
      SELECT 5::oid AS oid, current_database() AS datname, 10::oid AS datdba, 6 AS encoding, 'c' AS datlocprovider,
        false AS datistemplate, true AS datallowconn, -1 AS datconnlimit, 1663::oid AS dattablespace,
        'C' AS datcollate, 'C.UTF-8' AS datctype, NULL::text AS daticulocale, NULL::text AS daticurules,
        NULL::text AS datcollversion, NULL::text[] AS datacl)"},
    {"pg_roles", R"(
      SELECT current_user AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole,
        false AS rolcreatedb, true AS rolcanlogin, false AS rolreplication, -1 AS rolconnlimit,
        '********' AS rolpassword, NULL::timestamptz AS rolvaliduntil, false AS rolbypassrls,
        NULL::text[] AS rolconfig, 10::oid AS oid)"},
    {"pg_user", R"(
      SELECT current_user AS usename, 10::oid AS usesysid, false AS usecreatedb, false AS usesuper, false AS userepl,
        false AS usebypassrls, '********' AS passwd, NULL::timestamptz AS valuntil, NULL::text[] AS useconfig)"},
    {"pg_am", R"(
      SELECT oid::oid AS oid, amname, amname || 'handler' AS amhandler, amtype
      FROM (VALUES (2, 'heap', 't'), (403, 'btree', 'i')) t(oid, amname, amtype))"},
    {"pg_collation", R"(
      SELECT 100::oid AS oid, 'default' AS collname, 11::oid AS collnamespace, 10::oid AS collowner,
        'd' AS collprovider, true AS collisdeterministic, -1 AS collencoding, NULL::text AS collcollate,
        NULL::text AS collctype)"},
    {"pg_tablespace", R"(
      SELECT 1663::oid AS oid, 'pg_default' AS spcname, 10::oid AS spcowner, NULL::text[] AS spcacl,
        NULL::text[] AS spcoptions)"},
    {"pg_settings", R"(
      SELECT name, setting, NULL::text AS unit, '' AS category, '' AS short_desc, 'user' AS context,
        'string' AS vartype, 'default' AS source, setting AS boot_val, setting AS reset_val FROM meltrun_settings())"},
    {"pg_tables", R"(
      SELECT space AS schemaname, name AS tablename, current_user AS tableowner, NULL::text AS tablespace,
        len(key) > 0 AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
      FROM meltrun_relations() WHERE kind = 'r')"},
    {"pg_views", R"(
      SELECT space AS schemaname, name AS viewname, current_user AS viewowner, pg_get_viewdef(oid) AS definition
      FROM meltrun_relations() WHERE kind = 'v')"},
    {"pg_indexes", R"(
      SELECT space AS schemaname, name AS tablename, name || '_pkey' AS indexname, NULL::text AS tablespace,
        pg_get_indexdef(oid + 1) AS indexdef
      FROM meltrun_relations() WHERE len(key) > 0)"},
    {"pg_stat_all_tables", R"(
      SELECT oid AS relid, space AS schemaname, name AS relname, greatest(row_count, 0) AS n_live_tup,
        0::int8 AS n_dead_tup, NULL::timestamptz AS last_analyze, NULL::timestamptz AS last_vacuum
      FROM meltrun_relations() WHERE kind = 'r')"},
    {"pg_stat_user_tables", "SELECT * FROM pg_stat_all_tables"},
    {"pg_timezone_names", "SELECT * FROM pg_timezone_names()"},
    {"pg_get_keywords()", R"(
      SELECT keyword_name AS word, upper(keyword_category[1]) AS catcode, keyword_category AS catdesc
      FROM duckdb_keywords())"},

    {"information_schema.schemata", R"(
      SELECT current_database() AS catalog_name, name AS schema_name, current_user AS schema_owner,
        NULL::text AS default_character_set_catalog, NULL::text AS default_character_set_schema,
        NULL::text AS default_character_set_name, NULL::text AS sql_path
      FROM meltrun_namespaces())"},
    {"information_schema.tables", R"(
      SELECT current_database() AS table_catalog, space AS table_schema, name AS table_name,
        CASE kind WHEN 'v' THEN 'VIEW' ELSE 'BASE TABLE' END AS table_type,
        NULL::text AS self_referencing_column_name, NULL::text AS reference_generation,
        NULL::text AS user_defined_type_catalog, NULL::text AS user_defined_type_schema,
        NULL::text AS user_defined_type_name, 'NO' AS is_insertable_into, 'NO' AS is_typed, NULL::text AS commit_action
      FROM meltrun_relations())"},
    {"information_schema.views", R"(
      SELECT current_database() AS table_catalog, schemaname AS table_schema, viewname AS table_name,
        definition AS view_definition, 'NONE' AS check_option, 'NO' AS is_updatable, 'NO' AS is_insertable_into
      FROM pg_views)"},
    {"information_schema.columns", R"(
      SELECT current_database() AS table_catalog, r.space AS table_schema, r.name AS table_name, c.name AS column_name,
        number::int4 AS ordinal_position, NULL::text AS column_default,
        CASE WHEN is_required THEN 'NO' ELSE 'YES' END AS is_nullable,
        CASE WHEN is_array THEN 'ARRAY' ELSE format_type(type, NULL) END AS data_type,
        NULL::int4 AS character_maximum_length, CASE t.name WHEN 'text' THEN 1073741824 END AS character_octet_length,
        _pg_numeric_precision(type, modifier) AS numeric_precision,
        CASE WHEN t.name = 'numeric' THEN 10 WHEN category = 'N' THEN 2 END AS numeric_precision_radix,
        _pg_numeric_scale(type, modifier) AS numeric_scale,
        CASE WHEN t.name = 'date' THEN 0 WHEN category IN ('D', 'T') THEN 6 END AS datetime_precision,
        NULL::text AS interval_type, NULL::int4 AS interval_precision, NULL::text AS character_set_catalog,
        NULL::text AS character_set_schema, NULL::text AS character_set_name, NULL::text AS collation_catalog,
        NULL::text AS collation_schema, NULL::text AS collation_name, NULL::text AS domain_catalog,
        NULL::text AS domain_schema, NULL::text AS domain_name, current_database() AS udt_catalog,
        'pg_catalog' AS udt_schema, t.name AS udt_name, number::text AS dtd_identifier, 'NO' AS is_self_referencing,
        'NO' AS is_identity, NULL::text AS identity_generation, NULL::text AS identity_start,
        NULL::text AS identity_increment, 'NO' AS identity_cycle, 'NEVER' AS is_generated,
        NULL::text AS generation_expression, 'NO' AS is_updatable
      FROM meltrun_columns() c JOIN meltrun_relations() r ON r.oid = relation JOIN meltrun_types() t ON t.oid = type
      ORDER BY 2, 3, 5)"},
    {"information_schema.table_constraints", R"(
      SELECT current_database() AS constraint_catalog, space AS constraint_schema, name || '_pkey' AS constraint_name,
        current_database() AS table_catalog, space AS table_schema, name AS table_name,
        'PRIMARY KEY' AS constraint_type, 'NO' AS is_deferrable, 'NO' AS initially_deferred, 'YES' AS enforced,
        NULL::text AS nulls_distinct
      FROM meltrun_relations() WHERE len(key) > 0)"},
    {"information_schema.key_column_usage", R"(
      SELECT current_database() AS constraint_catalog, space AS constraint_schema, r.name || '_pkey' AS constraint_name,
        current_database() AS table_catalog, space AS table_schema, r.name AS table_name, c.name AS column_name,
        key_position::int4 AS ordinal_position, NULL::int4 AS position_in_unique_constraint
      FROM meltrun_columns() c JOIN meltrun_relations() r ON r.oid = relation WHERE key_position > 0)"},
    {"information_schema.constraint_column_usage", R"(
      SELECT table_catalog, table_schema, table_name, column_name, constraint_catalog, constraint_schema, constraint_name
      FROM information_schema.key_column_usage)"},
    {"information_schema.character_sets", "SELECT 'UTF8' AS character_set_name"},
});

// The tables of things that do not exist here. A column is text unless a type follows its name.
constexpr auto kEmptySystemTables = std::to_array<SystemTable>({
    {"pg_attrdef", "oid:oid adrelid:oid adnum:int2 adbin"},
    {"pg_auth_members",
     "oid:oid roleid:oid member:oid grantor:oid admin_option:bool inherit_option:bool set_option:bool"},
    {"pg_available_extensions", "name default_version installed_version comment"},
    {"pg_available_extensions()", "name default_version comment"},
    {"pg_depend", "classid:oid objid:oid objsubid:int4 refclassid:oid refobjid:oid refobjsubid:int4 deptype"},
    {"pg_enum", "oid:oid enumtypid:oid enumsortorder:float4 enumlabel"},
    {"pg_event_trigger", "oid:oid evtname evtevent evtowner:oid evtfoid:oid evtenabled evttags:text[]"},
    {"pg_extension", "oid:oid extname extowner:oid extnamespace:oid extrelocatable:bool extversion extconfig:oid[]"},
    {"pg_foreign_data_wrapper", "oid:oid fdwname fdwowner:oid fdwhandler:oid fdwvalidator:oid fdwoptions:text[]"},
    {"pg_foreign_server", "oid:oid srvname srvowner:oid srvfdw:oid srvtype srvversion srvoptions:text[]"},
    {"pg_foreign_table", "ftrelid:oid ftserver:oid ftoptions:text[]"},
    {"pg_inherits", "inhrelid:oid inhparent:oid inhseqno:int4 inhdetachpending:bool"},
    {"pg_language", "oid:oid lanname lanowner:oid lanispl:bool lanpltrusted:bool"},
    {"pg_matviews", "schemaname matviewname matviewowner tablespace hasindexes:bool ispopulated:bool definition"},
    {"pg_opclass", "oid:oid opcmethod:oid opcname opcnamespace:oid opcintype:oid opcdefault:bool"},
    {"pg_partitioned_table", "partrelid:oid partstrat partnatts:int2 partattrs:int2[] partexprs"},
    {"pg_policy", "oid:oid polname polrelid:oid polcmd polpermissive:bool polroles:oid[] polqual polwithcheck"},
    {"pg_publication",
     "oid:oid pubname pubowner:oid puballtables:bool pubinsert:bool pubupdate:bool pubdelete:bool pubtruncate:bool "
     "pubviaroot:bool"},
    {"pg_publication_namespace", "oid:oid pnpubid:oid pnnspid:oid"},
    {"pg_publication_rel", "oid:oid prpubid:oid prrelid:oid prqual prattrs:int2[]"},
    {"pg_range", "rngtypid:oid rngsubtype:oid rngmultitypid:oid rngcollation:oid rngsubopc:oid"},
    {"pg_rewrite", "oid:oid rulename ev_class:oid ev_type ev_enabled is_instead:bool"},
    {"pg_sequence",
     "seqrelid:oid seqtypid:oid seqstart:int8 seqincrement:int8 seqmax:int8 seqmin:int8 seqcache:int8 seqcycle:bool"},
    {"pg_sequences", "schemaname sequencename sequenceowner last_value:int8"},
    {"pg_shdescription", "objoid:oid classoid:oid description"},
    {"pg_statistic_ext",
     "oid:oid stxrelid:oid stxname stxnamespace:oid stxstattarget:int4 stxkeys:int2[] stxkind:text[]"},
    {"pg_stats", "schemaname tablename attname null_frac:float4 avg_width:int4 n_distinct:float4"},
    {"pg_trigger",
     "oid:oid tgrelid:oid tgparentid:oid tgname tgfoid:oid tgtype:int2 tgenabled tgisinternal:bool tgconstraint:oid"},
    {"pg_partition_ancestors()", "relid:oid"},
    {"information_schema.check_constraints", "constraint_catalog constraint_schema constraint_name check_clause"},
    {"information_schema.referential_constraints",
     "constraint_catalog constraint_schema constraint_name unique_constraint_catalog unique_constraint_schema "
     "unique_constraint_name match_option update_rule delete_rule"},
    {"information_schema.routines",
     "specific_catalog specific_schema specific_name routine_catalog routine_schema routine_name routine_type "
     "data_type"},
    {"information_schema.sequences", "sequence_catalog sequence_schema sequence_name data_type"},
    {"information_schema.triggers",
     "trigger_catalog trigger_schema trigger_name event_manipulation event_object_schema event_object_table"},
});

constexpr int kAny = Macro::kAny;
constexpr const char* kNoText = "CAST(NULL AS VARCHAR)";
constexpr const char* kUser = "meltrun_setting('session_authorization', false)";
constexpr const char* kDatabase = "meltrun_setting('meltrun.database', false)";
constexpr const char* kBytesOfRelation =
    "CAST(meltrun_describe('bytes', meltrun_oid_of('regclass', CAST($1 AS VARCHAR), true), 0) AS BIGINT)";

constexpr auto kSystemMacros = std::to_array<Macro>({
    {"version", 0, "'PostgreSQL ' || meltrun_setting('server_version', false) || ' (meltrun), 64-bit'"},
    {"current_user", 0, kUser},
    {"current_role", 0, kUser},
    {"session_user", 0, kUser},
    {"pg_get_userbyid", 1, kUser},
    {"current_database", 0, kDatabase},
    {"current_catalog", 0, kDatabase},
    {"current_schema", 0, "coalesce(meltrun_search_path()[1], 'public')"},
    {"current_schemas", 1, "CASE WHEN $1 THEN ['pg_catalog'] ELSE [] END || meltrun_search_path()"},
    {"current_setting", 1, "meltrun_setting($1, false)"},
    {"current_setting", 2, "meltrun_setting($1, $2)"},
    {"set_config", 3, "meltrun_set_config($1, CAST($2 AS VARCHAR), $3)"},
    {"pg_backend_pid", 0, "0"},
    {"pg_sleep", 1, "meltrun_sleep(CAST($1 AS DOUBLE))"},
    {"pg_advisory_unlock_all", 0, "''"},
    {"pg_is_in_recovery", 0, "false"},
    {"pg_encoding_to_char", 1, "'UTF8'"},
    {"pg_client_encoding", 0, "'UTF8'"},
    {"pg_typeof", 1, "meltrun_typeof($1)"},
    {"quote_ident", 1, "meltrun_quote_ident($1)"},

    {"to_regclass", 1, "meltrun_oid_of('regclass', $1, false)"},
    {"to_regtype", 1, "meltrun_oid_of('regtype', $1, false)"},
    {"to_regnamespace", 1, "meltrun_oid_of('regnamespace', $1, false)"},
    {"format_type", 2, "meltrun_describe('type', $1, coalesce($2, -1))"},
    {"pg_table_is_visible", 1, "CAST(meltrun_describe('is_visible', $1, 0) AS BOOLEAN)"},
    {"obj_description", kAny, "meltrun_describe('comment', $1, 0)"},
    {"col_description", 2, "meltrun_describe('comment', $1, $2)"},
    {"pg_get_viewdef", kAny, "meltrun_describe('view', meltrun_oid_of('regclass', CAST($1 AS VARCHAR), true), 0)"},
    {"pg_get_constraintdef", kAny, "meltrun_describe('constraint', $1, 0)"},
    {"pg_get_indexdef", 1, "meltrun_describe('index', $1, 0)"},
    {"pg_get_indexdef", 3, "meltrun_describe('index', $1, $2)"},
    {"pg_relation_size", kAny, kBytesOfRelation},
    {"pg_table_size", 1, kBytesOfRelation},
    {"pg_total_relation_size", 1, kBytesOfRelation},
    {"pg_indexes_size", 1, "CAST(0 AS BIGINT)"},
    {"pg_database_size", 1, "CAST(NULL AS BIGINT)"},
    {"pg_stat_get_numscans", 1, "CAST(0 AS BIGINT)"},
    {"_pg_expandarray", 1, "unnest(list_transform($1, lambda item_, number_: {'x': item_, 'n': number_}))"},
    {"_pg_numeric_precision", 2,
     "CAST(CASE $1 WHEN 21 THEN 16 WHEN 23 THEN 32 WHEN 20 THEN 64 WHEN 700 THEN 24 WHEN 701 THEN 53 "
     "WHEN 1700 THEN (nullif($2, -1) - 4) >> 16 END AS INTEGER)"},
    {"_pg_numeric_scale", 2,
     "CAST(CASE WHEN $1 IN (20, 21, 23) THEN 0 WHEN $1 = 1700 THEN (nullif($2, -1) - 4) & 65535 END AS INTEGER)"},

    {"pg_get_expr", kAny, kNoText},
    {"pg_get_function_arguments", 1, kNoText},
    {"pg_get_function_identity_arguments", 1, kNoText},
    {"pg_get_function_result", 1, kNoText},
    {"pg_get_functiondef", 1, kNoText},
    {"pg_get_partkeydef", 1, kNoText},
    {"pg_get_ruledef", kAny, kNoText},
    {"pg_get_serial_sequence", 2, kNoText},
    {"pg_get_statisticsobjdef_columns", 1, kNoText},
    {"pg_get_triggerdef", kAny, kNoText},
    {"pg_tablespace_location", 1, "''"},
    {"shobj_description", 2, kNoText},
    {"pg_partition_ancestors", 1, "unnest(CAST([] AS UINTEGER[]))"},
    {"pg_relation_is_publishable", 1, "false"},
    {"pg_relation_is_updatable", 2, "0"},
    {"pg_has_role", kAny, "true"},
    {"has_database_privilege", kAny, "true"},
    {"has_schema_privilege", kAny, "true"},
    {"has_table_privilege", 2, "contains(lower($2), 'select')"},
    {"has_table_privilege", 3, "contains(lower($3), 'select')"},
    {"has_any_column_privilege", 2, "contains(lower($2), 'select')"},
    {"has_any_column_privilege", 3, "contains(lower($3), 'select')"},
    {"has_column_privilege", 3, "contains(lower($3), 'select')"},
    {"has_column_privilege", 4, "contains(lower($4), 'select')"},
});

std::string EmptyTable(std::string_view columns) {
  const auto append_null = [](std::string* out, std::string_view column) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(column, ':');
    absl::StrAppend(out, "NULL::", parts.second.empty() ? "text" : parts.second, " AS \"", parts.first, "\"");
  };
  return absl::StrCat("SELECT ", absl::StrJoin(absl::StrSplit(columns, ' '), ", ", append_null), " WHERE false");
}

}  // namespace

std::optional<std::string> SystemRelation(const std::string& space, const std::string& name) {
  const std::string key = space.empty() ? name : space + "." + name;
  const auto* table = std::ranges::find(kSystemTables, key, &SystemTable::name);
  if (table != kSystemTables.end()) return table->definition;
  const auto* empty = std::ranges::find(kEmptySystemTables, key, &SystemTable::name);
  return empty != kEmptySystemTables.end() ? std::optional(EmptyTable(empty->definition)) : std::nullopt;
}

std::span<const Macro> SystemMacros() { return kSystemMacros; }

void RewriteSystemComparison(duckdb::ComparisonExpression& comparison) {
  constexpr auto kColumns = std::to_array<std::string_view>({"typinput", "typoutput", "typreceive", "typsend"});
  for (const auto& [one, other] :
       {std::pair(&comparison.left, &comparison.right), std::pair(&comparison.right, &comparison.left)}) {
    const auto* function = dynamic_cast<duckdb::ColumnRefExpression*>(one->get());
    if (function == nullptr || !std::ranges::contains(kColumns, function->GetColumnName())) continue;
    if (auto* column = dynamic_cast<duckdb::ColumnRefExpression*>(other->get());
        column && column->GetColumnName() == "oid")
      column->column_names.back() = "proname";
    if ((*other)->ToString() == "0") *other = Constant(duckdb::Value("-"));
  }
}

}  // namespace meltrun::sql::postgres
