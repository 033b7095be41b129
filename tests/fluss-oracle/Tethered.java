import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;

/**
 * Runs {@code Tethered CLASS ARGUMENT...} until standard input closes, so that a server can't
 * outlive a test run that was killed.
 */
public final class Tethered {
    private Tethered() {}

    public static void main(String[] arguments) throws Exception {
        Thread watcher = new Thread(Tethered::haltWithInput, "tether");
        watcher.setDaemon(true);
        watcher.start();
        Object rest = Arrays.copyOfRange(arguments, 1, arguments.length);
        Class.forName(arguments[0]).getMethod("main", String[].class).invoke(null, rest);
    }

    private static void haltWithInput() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException failure) {
            failure.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }
}
