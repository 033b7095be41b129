import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HMSHandler;
import org.apache.hadoop.hive.metastore.HMSHandlerProxyFactory;
import org.apache.hadoop.hive.metastore.IHMSHandler;

/** What's particular to Hive 4. */
final class Release {
    /** What locks need. The jars have no script that makes it. */
    private static final String[] LOCK_TABLES = {
        "CREATE TABLE TXN_LOCK_TBL (TXN_LOCK BIGINT)",
        "INSERT INTO TXN_LOCK_TBL VALUES (1)",
        "CREATE TABLE NEXT_LOCK_ID (NL_NEXT BIGINT)",
        "INSERT INTO NEXT_LOCK_ID VALUES (1)",
        "CREATE TABLE AUX_TABLE (MT_KEY1 VARCHAR(128) NOT NULL, MT_KEY2 BIGINT NOT NULL,"
                + " MT_COMMENT VARCHAR(255), PRIMARY KEY (MT_KEY1, MT_KEY2))",
        "CREATE TABLE HIVE_LOCKS (HL_LOCK_EXT_ID BIGINT, HL_LOCK_INT_ID BIGINT, HL_TXNID BIGINT,"
                + " HL_DB VARCHAR(128), HL_TABLE VARCHAR(256), HL_PARTITION VARCHAR(767),"
                + " HL_LOCK_STATE CHAR(1), HL_LOCK_TYPE CHAR(1), HL_LAST_HEARTBEAT BIGINT,"
                + " HL_ACQUIRED_AT BIGINT, HL_USER VARCHAR(128), HL_HOST VARCHAR(128),"
                + " HL_HEARTBEAT_COUNT INT, HL_AGENT_INFO VARCHAR(128),"
                + " HL_BLOCKEDBY_EXT_ID BIGINT, HL_BLOCKEDBY_INT_ID BIGINT)",
    };

    private Release() {}

    static IHMSHandler handler(Configuration conf) throws Exception {
        try (Connection database = DriverManager.getConnection(Metastore.DATABASE);
                Statement statement = database.createStatement()) {
            for (String sql : LOCK_TABLES) {
                statement.execute(sql);
            }
        }
        return HMSHandlerProxyFactory.getProxy(conf, new HMSHandler("test", conf), false);
    }
}
