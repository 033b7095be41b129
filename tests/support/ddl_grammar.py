"""The DDL of MySQL and MariaDB, as rules for `random_ddl`.

`$name` is another rule, `{a|b}` a choice and `[a]` optional. An alternative that starts with
`mysql:` or `mariadb:` is for that server alone, and one with `3x` is three times as likely.
The rules that depend on what the server holds, such as `$table`, are in `random_ddl`.
A statement needn't be valid: the server is the judge.
"""

_TYPES = r"""
integer
    {TINYINT|SMALLINT|MEDIUMINT|INT|INTEGER|BIGINT}[({1|4|11})] $sign
    {INT1|INT2|INT3|INT4|INT8|MIDDLEINT}[(1)] $sign
sign
    4x {}
    {SIGNED|UNSIGNED|ZEROFILL|UNSIGNED ZEROFILL|ZEROFILL UNSIGNED|SIGNED UNSIGNED}
type
    4x $integer
    {BOOL|BOOLEAN|TINYINT(1)|TINYINT (01)}
    BIT[({1|2|8|9|64})]
    2x {DECIMAL|DEC|NUMERIC|FIXED}[({0|1|9|65|5,2|38, 10|65,30|0,0})] $sign
    2x {FLOAT|FLOAT4}[({0|24|25|53|7,3|9,0})] $sign
    2x {DOUBLE|DOUBLE PRECISION|REAL|REAL|FLOAT8}[(10,2)] $sign
    {DATE|YEAR|YEAR(4)|SQL_TSI_YEAR}
    3x {TIME|DATETIME|TIMESTAMP|TIMESTAMP}[({0|1|3|6})]
    3x {CHAR|CHARACTER}[({0|1|20|255})] $text_options
    4x {VARCHAR|CHAR VARYING|CHARACTER VARYING|VARCHARACTER}({0|9|64|300}) $text_options
    VARCHAR({9000|17000|22000|33000|70000}) $text_options
    {NCHAR|NATIONAL CHAR|NATIONAL CHARACTER}[(7)] [BINARY]
    {NVARCHAR|NATIONAL VARCHAR|NCHAR VARCHAR|NCHAR VARYING|NATIONAL CHAR VARYING}(7) [BINARY]
    3x {TINYTEXT|TEXT|TEXT(60)|TEXT(70000)|MEDIUMTEXT|LONGTEXT} $text_options
    LONG {|VARCHAR|CHAR VARYING} $text_options
    {BINARY|BINARY(0)|BINARY(16)|VARBINARY(9)|VARBINARY(300)|VARBINARY(70000)}
    {TINYBLOB|BLOB|BLOB(9)|MEDIUMBLOB|LONGBLOB|LONG VARBINARY}
    4x {ENUM|SET}($label[, 'b'][,$label]) $text_options
    {ENUM|SET}('é', '山', '🙂') CHARSET utf8mb4
    JSON
    {GEOMETRY|POINT|LINESTRING|POLYGON|MULTIPOINT|MULTILINESTRING|MULTIPOLYGON|GEOMETRYCOLLECTION}
    mysql: {GEOMCOLLECTION|POINT SRID 4326|VECTOR|VECTOR(3)}
    mariadb: {INET4|INET6|UUID|POINT REF_SYSTEM_ID=4326|mariadb_schema.DATE}
    mariadb: {VARCHAR(300)|TEXT|BLOB|VARBINARY(9)} COMPRESSED[=zlib]
    mariadb: {VARCHAR2(9)|NUMBER|NUMBER(5)|NUMBER(5,2)|RAW(9)|CLOB|DATE|BLOB}
label
    3x {'a'|'Two words'|'it''s'|''|'x  '|' y'|'NULL'|'(1)'|'--'|'/*'|'#'|'`'|'"'|';'}
    {"double"|"a""b"|'back\\slash'|'\n\t'|'\%\_\q'|'end\'|'a\'b'|'a,b'}
    mysql: {'é'|'山'|'Ж'|'🙂'}
    {x'6869'|X'41'|0x4243|b'01100011'|0b01100100|x'C3A9'|x'6520'}
text_options
    6x {}
    3x $charset_is $charset [BINARY]
    2x COLLATE $collation
    {BINARY|ASCII|UNICODE|BYTE|ASCII BINARY|BINARY UNICODE|BINARY $charset_is $charset}
    {CHARSET latin1 COLLATE latin1_bin|CHARACTER SET 'gbk' COLLATE `gbk_bin`|COLLATE 'binary'}
    mariadb: COLLATE {DEFAULT|uca1400_ai_ci}
charset_is
    {CHARSET|CHARACTER SET|CHAR SET}
charset
    3x {latin1|utf8mb4|utf8|utf8mb3|gbk|ascii|binary|'latin2'|`utf16`}
    $any_charset
"""

_COLUMNS = r"""
definition
    8x $type $attribute $attribute
    $type [GENERATED ALWAYS] AS (NULL) [{VIRTUAL|STORED}] [COMMENT $string]
    INT AS ({1 + (2)|LENGTH('not null)')|1 IS NOT NULL}) {VIRTUAL|STORED} [NOT NULL]
    {VARCHAR(9)|TEXT} $attribute COLLATE $collation $attribute
    {SERIAL|INT SERIAL DEFAULT VALUE|INT AUTO_INCREMENT UNIQUE|INT NULL AUTO_INCREMENT UNIQUE}
    $integer [NOT NULL] {PRIMARY KEY|KEY|AUTO_INCREMENT PRIMARY KEY}
    INT [NOT NULL] DEFAULT {0|-1|+1|1e1|.5|'7'|TRUE|0x10|b'1'|(1 + 2)|(1 IS NOT NULL)} $attribute
    VARCHAR(30) DEFAULT {$string|_latin1'x'|_binary 0x41|N'x'|'a' 'b'|(CONCAT(',', ')'))}
    VARCHAR(9) DEFAULT (CAST(1 AS CHAR CHARACTER SET latin1) COLLATE latin1_bin) $attribute
    {DATETIME|TIMESTAMP} $attribute [DEFAULT $now] [ON UPDATE $now]
    DATE DEFAULT {DATE '2024-01-02'|'2024-01-02'|(CURRENT_DATE)}
    INT REFERENCES $other_db.parent (id) [MATCH FULL] [ON DELETE {SET NULL|CASCADE}] [$on_update]
    mariadb: INT AS (1) PERSISTENT
    mariadb: INT DEFAULT {ABS(-1)|NULLIF(1, 2)} $attribute
now
    {CURRENT_TIMESTAMP|CURRENT_TIMESTAMP()|NOW()|LOCALTIME|LOCALTIMESTAMP(0)}
attribute
    8x {}
    3x NOT NULL
    {NULL|DEFAULT NULL|NOT NULL NULL|NULL NOT NULL}
    COMMENT $string
    {INVISIBLE|UNIQUE|UNIQUE KEY|CHECK (1 IS NOT NULL)}
    mysql: {VISIBLE|COLUMN_FORMAT {FIXED|DYNAMIC|DEFAULT}|STORAGE {DISK|MEMORY}|NOT SECONDARY}
    mysql: {SECONDARY_ENGINE_ATTRIBUTE [=] '""'|[CONSTRAINT $fresh] CHECK (1) [NOT] ENFORCED}
string
    {''|'plain'|'it''s'|'NOT NULL, KEY'|'a\'b'|'end\'|'end\\'|"x"|'山 🙂'|'/* ( `'|'-- ;'}
place
    3x {}
    FIRST
    2x AFTER $column
key_part
    4x $column [{ASC|DESC}]
    $column({1|3})
key_parts
    ($key_part[, $key_part])
index_option
    4x {}
    {USING BTREE|USING HASH|COMMENT $string|KEY_BLOCK_SIZE = 8|INVISIBLE|IGNORED}
constraint_name
    [CONSTRAINT [$fresh]]
primary_key
    $constraint_name PRIMARY KEY {||USING BTREE|$fresh} $key_parts $index_option
on_update
    ON UPDATE {RESTRICT|CASCADE|SET NULL|NO ACTION}
index
    2x {INDEX|KEY} $if_not_exists [$fresh] [USING BTREE] $key_parts $index_option
    2x $constraint_name UNIQUE [{INDEX|KEY}] [$fresh] $key_parts $index_option
    {FULLTEXT|SPATIAL} [{INDEX|KEY}] [$fresh] ($column)
    $constraint_name CHECK ($column IS NOT NULL OR ')' <> ',')
    $constraint_name FOREIGN KEY [$fresh] ($column) REFERENCES $other_db.parent (id) [$on_update]
    mysql: 2x [UNIQUE] INDEX [$fresh] ((LENGTH($column)) [DESC][, (CHAR_LENGTH($column) + 1)])
    mariadb: UNIQUE [$fresh] ($column) USING HASH
if_exists
    3x {}
    mariadb: IF EXISTS
if_not_exists
    3x {}
    mariadb: IF NOT EXISTS
"""

_TABLES = r"""
statement
    24x ALTER $manner TABLE $table $wait $clauses
    2x ALTER TABLE $table $partition_change
    ALTER TABLE $table [$clause] $partitioning
    3x $create
    2x $rename
    $drop
    TRUNCATE [TABLE] $table $wait
    CREATE [UNIQUE] INDEX $if_not_exists $fresh [USING BTREE] ON $table $key_parts [LOCK = DEFAULT]
    DROP INDEX $if_exists {$index_name|`PRIMARY`} ON $table $wait
    2x ALTER {DATABASE|SCHEMA} [$database] $defaults
    3x $harmless
    mariadb: SET STATEMENT lock_wait_timeout = 9 FOR ALTER TABLE $table $clauses
    mariadb: ALTER TABLE IF EXISTS {$table|missing} $clauses
manner
    6x {}
    mariadb: {IGNORE|ONLINE}
wait
    6x {}
    mariadb: {WAIT 9|NOWAIT}
create
    6x $create_table $new_table ($elements) $options
    $create_table $new_table (id INT PRIMARY KEY, $new_column $definition) $options $partitioning
    $create_table $new_table {LIKE $table|(LIKE $table)|LIKE $other_db.parent}
    $create_table $new_table [($elements)] $options [AS] SELECT * FROM $table
    $create_table $new_table $options AS SELECT 1 AS id, 'x' AS `a b`, 1.5, NOW(3), NULL AS nil
    CREATE TABLE IF NOT EXISTS $table {($elements)|LIKE $other_db.parent}
    mariadb: CREATE OR REPLACE TABLE $table {($elements)|LIKE $other_db.parent}
create_table
    3x CREATE TABLE [IF NOT EXISTS]
    mariadb: CREATE OR REPLACE TABLE
elements
    2x id INT PRIMARY KEY, $new_column $definition, $new_column $definition[, $index]
    2x $new_column $definition, $new_column $definition[, $index], $primary_key
    PRIMARY KEY (ID[, k]), k CHAR(3), id BIGINT, $new_column $definition
    $new_column $definition[, $new_column $definition]
options
    2x {}
    2x $option
    $option[,] $option
option
    4x $defaults
    ENGINE [=] {InnoDB|'InnoDB'|InnoDB|MyISAM}
    COMMENT [=] $string
    {AUTO_INCREMENT|AVG_ROW_LENGTH|MAX_ROWS|MIN_ROWS|STATS_SAMPLE_PAGES} [=] 100
    {CHECKSUM|DELAY_KEY_WRITE|PACK_KEYS|STATS_AUTO_RECALC|STATS_PERSISTENT} [=] {0|1|DEFAULT}
    ROW_FORMAT [=] {DEFAULT|DYNAMIC|COMPACT|REDUNDANT|COMPRESSED}
    {KEY_BLOCK_SIZE = 0|INSERT_METHOD = FIRST|PASSWORD 'x'|UNION = ()|STORAGE DISK}
    mysql: {COMPRESSION 'none'|ENCRYPTION = 'N'|AUTOEXTEND_SIZE = 4M|SECONDARY_ENGINE = NULL}
    mysql: TABLESPACE innodb_file_per_table
    mariadb: {PAGE_CHECKSUM = 1|TRANSACTIONAL = 0|`PAGE_COMPRESSED` = 0|ENGINE = Aria}
defaults
    3x [DEFAULT] $charset_is [=] $charset
    2x [DEFAULT] COLLATE [=] $collation
    {CHARSET = latin1 COLLATE = latin1_bin|COLLATE gbk_bin CHARACTER SET gbk}
    mariadb: {CHARACTER SET DEFAULT|COLLATE DEFAULT|COLLATE uca1400_as_cs}
clauses
    4x $clause
    3x $clause, $clause
    $clause, $clause, $clause[, $clause]
    /*!50100 $clause */
    $clause /*!80000 , $clause */ /*M!100100 , $clause */ /*!99999 , DROP $column */
clause
    8x ADD [COLUMN] $if_not_exists $new_column $definition $place
    ADD [COLUMN] $if_not_exists ($new_column $definition, $new_column $definition[, $index])
    4x DROP [COLUMN] $if_exists $column [{RESTRICT|CASCADE}]
    5x MODIFY [COLUMN] $if_exists $old_column $definition $place
    4x CHANGE [COLUMN] $if_exists $old_column {$new_column|$column} $definition $place
    2x RENAME COLUMN $if_exists $column TO $new_column
    RENAME COLUMN $one TO $another, RENAME COLUMN $another TO $one
    CHANGE $one $another $definition $place, CHANGE $another $one $definition $place
    {DROP $one, ADD $one $definition $place|ADD $one $definition $place, DROP $one}
    RENAME COLUMN $one TO $new_column, ADD $one $definition [AFTER $column]
    ALTER [COLUMN] $column {SET DEFAULT {NULL|'1'|(1)}|DROP DEFAULT|SET INVISIBLE|SET VISIBLE}
    2x {DROP PRIMARY KEY|ADD $primary_key|DROP PRIMARY KEY, ADD $primary_key}
    DROP {KEY|INDEX|CONSTRAINT} `PRIMARY`
    3x ADD $index
    DROP {INDEX|KEY} $if_exists $index_name
    DROP {CONSTRAINT|CHECK|FOREIGN KEY} $if_exists $constraint
    {RENAME {INDEX|KEY} $index_name TO $fresh|ALTER INDEX $index_name {INVISIBLE|NOT IGNORED}}
    3x CONVERT TO $charset_is {$charset|$charset|DEFAULT|latin1 COLLATE latin1_bin}
    3x $option [$option]
    RENAME [{TO|AS|=}] $new_table
    {FORCE|DISABLE KEYS|ENABLE KEYS|ALGORITHM [=] {COPY|INPLACE|INSTANT}|LOCK [=] SHARED}
    ORDER BY $column [DESC][, $column]
    mysql: {ALTER {CHECK|CONSTRAINT} $constraint [NOT] ENFORCED|{WITH|WITHOUT} VALIDATION}
    mariadb: ADD COLUMN IF NOT EXISTS $column $definition $place
    mariadb: {DROP IF EXISTS missing|MODIFY IF EXISTS missing INT|CHANGE IF EXISTS missing m INT}
    mariadb: ADD PRIMARY KEY IF NOT EXISTS ($column)
partitioning
    PARTITION BY [LINEAR] {HASH (id)|KEY ()|KEY ALGORITHM = 2 (id)} PARTITIONS 3
    2x PARTITION BY RANGE [COLUMNS] (id) ($range_partitions)
    PARTITION BY LIST (id) ($list_partitions)
    /*!50100 PARTITION BY RANGE (id) SUBPARTITION BY KEY (id) SUBPARTITIONS 2 ($range_partitions) */
list_partitions
    PARTITION p0 VALUES IN (0, 1) COMMENT $string, PARTITION p1 VALUES IN (2)
range_partitions
    PARTITION p0 VALUES LESS THAN (5) [ENGINE = InnoDB], PARTITION p1 VALUES LESS THAN (9)
partition_change
    ADD PARTITION {(PARTITION $fresh VALUES LESS THAN (MAXVALUE))|PARTITIONS 1}
    {DROP|TRUNCATE|REBUILD|ANALYZE|OPTIMIZE|REPAIR|CHECK} PARTITION {p0|p1|p0, p1|ALL}
    REORGANIZE PARTITION p0, p1 INTO ($range_partitions)
    {COALESCE PARTITION 1|[$clause] REMOVE PARTITIONING}
    mariadb: CONVERT PARTITION p0 TO TABLE $new_table
rename
    2x RENAME {TABLE|TABLES} $if_exists $table $wait TO $new_table
    RENAME TABLE $table TO spare, $second_table TO $table, spare TO $second_table
    RENAME TABLE $table TO $new_table, $second_table TO $table
drop
    3x DROP {TABLE|TABLES} [IF EXISTS] $table [{RESTRICT|CASCADE}]
    DROP TABLE IF EXISTS missing, $table, $second_table
    DROP TEMPORARY TABLE IF EXISTS $table
harmless
    {ANALYZE|OPTIMIZE|REPAIR|FLUSH} [{LOCAL|NO_WRITE_TO_BINLOG}] TABLE $table
    CREATE [OR REPLACE] [ALGORITHM = MERGE] [SQL SECURITY INVOKER] VIEW v AS SELECT * FROM $table
    {ALTER VIEW v AS SELECT 'DROP TABLE t0'|DROP VIEW IF EXISTS v, w|RENAME TABLE v TO w}
    CREATE [DEFINER = CURRENT_USER] TRIGGER $fresh BEFORE UPDATE ON $table FOR EACH ROW SET @a = 1
    CREATE PROCEDURE p() BEGIN ALTER TABLE $table ADD x INT; DELETE FROM $table; DROP TABLE t0; END
    CREATE FUNCTION f(x INT) RETURNS CHAR(3) CHARSET gbk DETERMINISTIC RETURN 'a'
    {DROP {PROCEDURE IF EXISTS p|FUNCTION IF EXISTS f|EVENT IF EXISTS e}|ALTER FUNCTION f NO SQL}
    CREATE EVENT e ON SCHEDULE EVERY 1 YEAR DISABLE DO TRUNCATE TABLE $table
    {GRANT SELECT, ALTER, DROP ON $table TO $role|REVOKE ALTER ON $table FROM $role}
    {FLUSH {TABLES|PRIVILEGES|STATUS}|ALTER TABLE $table|CREATE DATABASE IF NOT EXISTS $database}
    CREATE DATABASE IF NOT EXISTS $database $defaults
    mysql: ANALYZE TABLE $table {UPDATE|DROP} HISTOGRAM ON $column
    mariadb: {CREATE OR REPLACE SEQUENCE s|ALTER SEQUENCE s RESTART|DO NEXTVAL(s)|DROP SEQUENCE s}
    mariadb: ALTER DATABASE COMMENT $string
setting
    4x sql_mode = {DEFAULT|''}
    3x sql_mode = '{ANSI_QUOTES|REAL_AS_FLOAT|NO_BACKSLASH_ESCAPES|ANSI|TRADITIONAL}'
    sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,REAL_AS_FLOAT,IGNORE_SPACE'
    explicit_defaults_for_timestamp = {ON|OFF}
    foreign_key_checks = {ON|OFF}
    collation_server = {latin1_swedish_ci|gbk_bin|utf8mb4_general_ci}
    mysql: sql_generate_invisible_primary_key = {ON|ON|OFF}
    mariadb: sql_mode = '{ORACLE|MAXDB|MSSQL}'
    mariadb: binlog_alter_two_phase = {ON|OFF}
"""


def rules(is_mariadb: bool) -> dict[str, list[str]]:
    own, foreign = ("mariadb: ", "mysql: ") if is_mariadb else ("mysql: ", "mariadb: ")
    found: dict[str, list[str]] = {}
    alternatives: list[str] = []
    for line in filter(None, (_TYPES + _COLUMNS + _TABLES).splitlines()):
        text = line.strip().removeprefix(own)
        if not line.startswith(" "):
            alternatives = found[line] = []
        elif not text.startswith(foreign):
            weight, _, rest = text.partition("x ")
            alternatives += [rest] * int(weight) if weight.isdigit() else [text]
    return found
