import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.data.Envelope;
import io.debezium.data.SpecialValueDecimal;
import io.debezium.data.VariableScaleDecimal;
import io.debezium.time.*;
import io.debezium.transforms.ExtractNewRecordState;
import java.io.ByteArrayOutputStream;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Prints the changes of rows that are made, labelled, touched and deleted, in Debezium's own types.
 * A line has the transform, the converter, the schema if it is Avro's, and the base64 of the value.
 */
public class Changes {
    static final OffsetDateTime TIME = OffsetDateTime.parse("2024-01-31T07:30:15.250+01:00");
    static final Schema ROW = SchemaBuilder.struct().name("shop.public.payments.Value").optional()
        .field("id", Decimal.schema(0)).field("amount", VariableScaleDecimal.schema())
        .field("label", Schema.OPTIONAL_STRING_SCHEMA)
        .field("date", Date.builder().optional().build()).field("iso_date", IsoDate.schema())
        .field("connect_date", org.apache.kafka.connect.data.Date.SCHEMA).field("year", Year.schema())
        .field("millis", Timestamp.schema()).field("micros", MicroTimestamp.schema())
        .field("nanos", NanoTimestamp.schema()).field("zoned", ZonedTimestamp.schema())
        .field("iso", IsoTimestamp.schema())
        .field("connect", org.apache.kafka.connect.data.Timestamp.SCHEMA)
        .field("time_of_day", MicroTime.schema()).build();
    static final Schema SOURCE = SchemaBuilder.struct().name("io.debezium.connector.postgresql.Source")
        .field("connector", Schema.STRING_SCHEMA).field("ts_ms", Schema.INT64_SCHEMA).build();
    static final Envelope ENVELOPE = Envelope.defineSchema().withName("shop.public.payments.Envelope")
        .withRecord(ROW).withSource(SOURCE).build();

    public static void main(String[] arguments) throws Exception {
        String deletes = "delete.tombstone.handling.mode";
        print("none", null);
        print("default", Map.of());
        print("deleted", Map.of(deletes, "rewrite"));
        print("op", Map.of("add.fields", "op"));
        print("all", Map.of(deletes, "rewrite", "add.fields", "op,source.ts_ms"));
    }

    static void print(String name, Map<String, String> flattening) throws Exception {
        ExtractNewRecordState<SourceRecord> transform = new ExtractNewRecordState<>();
        transform.configure(flattening == null ? Map.of() : flattening);
        JsonConverter json = new JsonConverter(), bare = new JsonConverter();
        json.configure(Map.of(), false);
        bare.configure(Map.of("schemas.enable", "false", "decimal.format", "NUMERIC"), false);
        AvroData avro = new AvroData(10);
        for (Struct change : changes()) {
            SourceRecord record = new SourceRecord(null, null, "payments", ENVELOPE.schema(), change);
            record = flattening == null ? record : transform.apply(record);
            if (record == null) continue;
            Schema schema = record.valueSchema();
            print(name, "json", "", json.fromConnectData("payments", schema, record.value()));
            print(name, "bare json", "", bare.fromConnectData("payments", schema, record.value()));
            if (record.value() == null) {
                print(name, "avro", "", null);
                continue;
            }
            org.apache.avro.Schema written = avro.fromConnectSchema(schema);
            ByteArrayOutputStream datum = new ByteArrayOutputStream();
            new GenericDatumWriter<>(written).write(
                avro.fromConnectData(schema, record.value()), EncoderFactory.get().directBinaryEncoder(datum, null));
            print(name, "avro", written.toString(), datum.toByteArray());
        }
    }

    static void print(String transform, String converter, String schema, byte[] value) {
        String text = value == null ? "" : Base64.getEncoder().encodeToString(value);
        System.out.println(String.join("\t", transform, converter, schema, text));
    }

    static List<Struct> changes() {
        List<Struct> changes = new ArrayList<>();
        Instant now = TIME.toInstant();
        Struct source = new Struct(SOURCE).put("connector", "postgresql").put("ts_ms", now.toEpochMilli());
        for (int n = 0; n < 20; n++) {
            Struct labelled = row(n, n % 2 == 0 ? "ok" : "fraud");
            changes.add(ENVELOPE.create(row(n, null), source, now));
            changes.add(ENVELOPE.update(row(n, null), labelled, source, now));
            changes.add(ENVELOPE.update(labelled, labelled, source, now));
            changes.add(ENVELOPE.delete(labelled, source, now));
        }
        return changes;
    }

    static Struct row(int n, String label) {
        var local = TIME.withOffsetSameInstant(ZoneOffset.UTC).toLocalDateTime();
        var amount = new SpecialValueDecimal(BigDecimal.valueOf(1025 + 100 * n, 2));
        var midnight = local.toLocalDate().atStartOfDay().toInstant(ZoneOffset.UTC);
        return new Struct(ROW).put("id", BigDecimal.valueOf(9_000_000_000_000_000_001L + n))
            .put("amount", VariableScaleDecimal.fromLogical(VariableScaleDecimal.schema(), amount))
            .put("label", label).put("date", Date.toEpochDay(local.toLocalDate(), null))
            .put("iso_date", IsoDate.toIsoString(local.toLocalDate(), null))
            .put("connect_date", java.util.Date.from(midnight)).put("year", local.getYear())
            .put("millis", Timestamp.toEpochMillis(local, null))
            .put("micros", MicroTimestamp.toEpochMicros(local, null))
            .put("nanos", NanoTimestamp.toEpochNanos(local, null))
            .put("zoned", ZonedTimestamp.toIsoString(TIME, null))
            .put("iso", IsoTimestamp.toIsoString(local, null))
            .put("connect", java.util.Date.from(TIME.toInstant()))
            .put("time_of_day", MicroTime.toMicroOfDay(local.toLocalTime(), false));
    }
}
