import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** These plugins make Apache Kafka refuse what MSK Serverless refuses. */
public class Managed {
    /** A topic takes no setting but its cleanup policy, and not even that if its name begins with "bare". */
    public static class Policy implements CreateTopicPolicy {
        public void validate(RequestMetadata request) {
            if (request.topic().startsWith("__")) return;
            for (String name : request.configs().keySet()) {
                if (!name.equals("cleanup.policy") || request.topic().startsWith("bare")) {
                    throw new PolicyViolationException("can't alter topic configuration " + name);
                }
            }
        }

        public void configure(Map<String, ?> settings) {}

        public void close() {}
    }

    /** A token must be a request to connect, by one key in one region. Its signature is not checked. */
    public static class Tokens implements AuthenticateCallbackHandler {
        public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
            if (!(callbacks[0] instanceof OAuthBearerValidatorCallback check)) {
                throw new UnsupportedCallbackException(callbacks[0]);
            }
            String url = new String(Base64.getUrlDecoder().decode(check.tokenValue()));
            long now = System.currentTimeMillis();
            if (url.contains("kafka-cluster%3AConnect") && url.matches(".*=MADEUP%2F\\d+%2Feu-west-1%2F.*")) {
                check.token(new BasicOAuthBearerToken(check.tokenValue(), Set.of(), now + 900_000, "awoe", now));
            } else {
                check.error("invalid_token", null, null);
            }
        }

        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

        public void close() {}
    }
}
