import java.io.File;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.paimon.rest.auth.RESTAuthParameter;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** Paimon's signer for openapi-v4, loaded from a newer release than the server's. */
final class OpenApiV4 {
    private static final Class<String> TEXT = String.class;

    private final ClassLoader loader;

    OpenApiV4(JsonNode jars) throws Exception {
        List<URL> urls = new ArrayList<>();
        for (JsonNode jar : jars) {
            File file = new File(jar.asText());
            for (File each : jar.asText().endsWith("*") ? file.getParentFile().listFiles() : new File[] {file}) {
                urls.add(each.toURI().toURL());
            }
        }
        loader = new URLClassLoader(urls.toArray(URL[]::new), ClassLoader.getPlatformClassLoader());
    }

    /** The action and the body's hash are worked out here, so wrong ones give another signature. */
    String authorization(
            RESTAuthParameter call, Map<String, String> sent, String region, String id, String secret)
            throws Exception {
        Method resolve = type("DLFOpenApiActions").getDeclaredMethod("resolve", TEXT, TEXT);
        resolve.setAccessible(true);
        Map<String, String> headers = new HashMap<>();
        sent.forEach((name, value) -> headers.put(name.toLowerCase(), value));
        headers.put("x-acs-action", (String) resolve.invoke(null, call.method(), call.resourcePath()));
        byte[] body = call.data().getBytes(StandardCharsets.UTF_8);
        byte[] hash = MessageDigest.getInstance("SHA-256").digest(body);
        headers.put("x-acs-content-sha256", HexFormat.of().formatHex(hash));

        // The constructor encodes them again.
        Map<String, String> query = new HashMap<>(call.parameters());
        query.replaceAll((name, value) -> URLDecoder.decode(value, StandardCharsets.UTF_8));
        Class<?> calls = type("RESTAuthParameter");
        Object theirs =
                calls.getConstructor(TEXT, Map.class, TEXT, TEXT)
                        .newInstance(call.resourcePath(), query, call.method(), call.data());
        Class<?> keys = type("DLFToken");
        Object key = keys.getConstructor(TEXT, TEXT, TEXT, TEXT).newInstance(id, secret, null, null);
        Class<?> signers = type("DLFOpenApiV4Signer");
        Object signer = signers.getConstructor(TEXT).newInstance(region);
        Method sign = signers.getMethod("authorization", calls, keys, TEXT, Map.class);
        return (String) sign.invoke(signer, theirs, key, headers.get("host"), headers);
    }

    private Class<?> type(String name) throws ClassNotFoundException {
        return loader.loadClass("org.apache.paimon.rest.auth." + name);
    }
}
