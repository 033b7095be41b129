import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;

/** What's particular to Hive 3. */
final class Release {
    private Release() {}

    static IHMSHandler handler(Configuration conf) throws Exception {
        TxnDbUtil.prepDb(conf);
        return RetryingHMSHandler.getProxy(
                conf, new HiveMetaStore.HMSHandler("test", conf, false), false);
    }
}
