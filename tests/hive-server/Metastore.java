import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.security.TUGIContainingTransport;
import org.apache.thrift.TException;
import org.apache.thrift.TProcessor;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.protocol.TProtocol;
import org.apache.thrift.transport.TSocket;

/**
 * Runs {@code Metastore PORT}: Hive's own handler, on a database in memory. Hive's launcher can't
 * be bound to loopback before version 4.
 */
public final class Metastore {
    static final String DATABASE = "jdbc:derby:memory:hms;create=true";
    private static final String PACKAGE = "org.apache.hadoop.hive.metastore.";

    private Metastore() {}

    public static void main(String[] arguments) throws Exception {
        Configuration conf = MetastoreConf.newMetastoreConf();
        conf.set("javax.jdo.option.ConnectionURL", DATABASE);
        conf.set("datanucleus.schema.autoCreateAll", "true");
        conf.set("metastore.schema.verification", "false");
        conf.set("metastore.warehouse.dir", "file:" + Path.of("warehouse").toAbsolutePath());
        conf.set("metastore.expression.proxy", PACKAGE + "DefaultPartitionExpressionProxy");
        conf.set("metastore.task.threads.always", PACKAGE + "events.EventCleanerTask");
        // Its queries need tables that are only made when they're first used.
        conf.set("metastore.try.direct.sql", "false");
        TProcessor processor = new TUGIBasedProcessor<IHMSHandler>(Release.handler(conf));
        int port = Integer.parseInt(arguments[0]);
        try (ServerSocket listener = new ServerSocket(port, 256, InetAddress.getLoopbackAddress())) {
            while (true) {
                Socket client = listener.accept();
                // A session's settings belong to its thread.
                new Thread(() -> serve(processor, client)).start();
            }
        }
    }

    private static void serve(TProcessor processor, Socket client) {
        try (client) {
            TProtocol wire = new TBinaryProtocol(new TUGIContainingTransport(new TSocket(client)));
            while (true) {
                processor.process(wire, wire);
            }
        } catch (TException | java.io.IOException ended) {
            // The client has left.
        }
    }
}
