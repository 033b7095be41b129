import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.Base64;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.function.Supplier;
import org.apache.paimon.rest.auth.AuthProvider;
import org.apache.paimon.rest.auth.DLFDefaultSigner;
import org.apache.paimon.rest.auth.DLFOpenApiSigner;
import org.apache.paimon.rest.auth.DLFRequestSigner;
import org.apache.paimon.rest.auth.DLFToken;
import org.apache.paimon.rest.auth.RESTAuthParameter;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;

/**
 * Tells the server which Authorization a request should have, by Paimon's own signers. Paimon's
 * provider knows one key, and signs with its own clock and nonce in place of the request's.
 */
final class Verifier implements AuthProvider {
    private final Supplier<JsonNode> settings;
    private OpenApiV4 newest;

    Verifier(Supplier<JsonNode> settings) {
        this.settings = settings;
    }

    @Override
    public Map<String, String> mergeAuthHeader(Map<String, String> sent, RESTAuthParameter call) {
        Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
        headers.putAll(sent);
        try {
            return Map.of("Authorization", expected(headers, call));
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
    }

    private String expected(Map<String, String> headers, RESTAuthParameter call) throws Exception {
        String claim = headers.getOrDefault("authorization", "");
        boolean isOpenApi = claim.startsWith("acs ");
        boolean isV4 = claim.startsWith("ACS4-");
        String tokenHeader = isOpenApi || isV4 ? "x-acs-security-token" : "x-dlf-security-token";
        for (JsonNode key : settings.get().get("keys")) {
            String id = key.get("AccessKeyId").asText();
            String token = key.path("SecurityToken").textValue();
            if (!claim.contains(isOpenApi ? " " + id + ":" : "=" + id + "/")
                    || !Objects.equals(token, headers.get(tokenHeader))) {
                continue;
            }
            String region = settings.get().get("region").asText();
            String secret = key.get("AccessKeySecret").asText();
            if (isV4) {
                newest = newest == null ? new OpenApiV4(settings.get().get("newestJars")) : newest;
                return newest.authorization(call, headers, region, id, secret);
            }
            if (call.data().isEmpty() || md5(call).equals(headers.get("content-md5"))) {
                DLFRequestSigner signer =
                        isOpenApi ? new DLFOpenApiSigner() : new DLFDefaultSigner(region);
                DLFToken known = new DLFToken(id, secret, token, null);
                return signer.authorization(call, known, headers.get("host"), headers);
            }
        }
        return "Bearer " + settings.get().get("bearer").asText();
    }

    private static String md5(RESTAuthParameter call) throws Exception {
        byte[] body = call.data().getBytes(StandardCharsets.UTF_8);
        return Base64.getEncoder().encodeToString(MessageDigest.getInstance("MD5").digest(body));
    }
}
