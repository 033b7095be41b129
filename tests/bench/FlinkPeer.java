import java.util.Arrays;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.paimon.flink.action.FlinkActions;

/**
 * Runs a Paimon action on a Flink cluster inside this process: {@code FlinkPeer CONFIG_DIR
 * ACTION...}.
 *
 * <p>An action makes its own environment, which has no configuration outside {@code flink run}.
 * Only a subclass may supply one.
 */
@SuppressWarnings("try") // About the close() that it inherits, which nothing calls.
public final class FlinkPeer extends StreamExecutionEnvironment {
    private FlinkPeer() {}

    public static void main(String[] arguments) throws Exception {
        Configuration configuration = GlobalConfiguration.loadConfiguration(arguments[0]);
        initializeContextEnvironment(requested -> new StreamExecutionEnvironment(configuration));
        FlinkActions.main(Arrays.copyOfRange(arguments, 1, arguments.length));
    }
}
