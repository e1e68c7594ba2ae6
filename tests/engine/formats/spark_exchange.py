"""What Spark does for `test_exchange_with_spark.py`. It is run with `spark` already made."""

import glob
import pickle
from pathlib import Path


def exchange(spark):
    plan = pickle.loads(Path("plan.pickle").read_bytes())
    seen = {}
    write_tables(spark, plan)
    for folder in sorted(glob.glob("ours/*/*")):
        if (kind := folder.split("/")[1]) in plan["tables"]:
            options = {"header": True, "multiLine": True, "escape": '"'} if kind == "csv" else {}
            schema = plan["tables"][kind][0] if kind in ("csv", "json") else None
            rows = spark.read.load(folder, kind, schema, **options).collect()
            seen[folder] = [row.asDict(recursive=True) for row in rows]
    exchange_pairs(spark, plan, seen)
    write_writables(spark, plan, seen)
    exchange_avro(spark, plan, seen)
    Path("seen.pickle").write_bytes(pickle.dumps(seen))


def write_tables(spark, plan):
    for kind, (schema, rows) in plan["tables"].items():
        # Rows that are made in Java need no Python worker for each write.
        frame = spark.createDataFrame(rows, schema).coalesce(1).localCheckpoint()
        for codec in plan["codecs"][kind]:
            options = {"header": True} | ({} if codec == "default" else {"compression": codec})
            if kind == "csv":
                options |= {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
            frame.write.save(f"theirs/{kind}/{codec}", kind, **options)
            by = "städte" if codec == "default" else "half"
            frame.write.save(f"theirs/{kind}/{codec}-partitioned", kind, partitionBy=by, **options)
    times = "timestamp'1961-01-01 00:00:01.25' AS early, timestamp'9999-12-31' AS last"
    spark.sql(f"SELECT {times}, array(timestamp_ntz'9999-01-01') AS local").write.orc("theirs/far")
    nested = "day, named_struct('all', array(day, null), 'by', map(day, day)) AS nested"
    days = f"SELECT date(text) AS day FROM explode(array({str(plan['days'])[1:-1]})) t(text)"
    spark.sql(f"SELECT {nested} FROM ({days})").write.orc("theirs/days")
    spark.sql("SELECT 1 AS n WHERE false").write.orc("theirs/empty")


def exchange_pairs(spark, plan, seen):
    context = spark.sparkContext
    pairs = context.parallelize(plan["pairs"], 1)
    for codec in plan["codecs"]["sequence"]:
        name = None if codec == "default" else f"org.apache.hadoop.io.compress.{codec}"
        pairs.saveAsSequenceFile(f"theirs/sequence/{codec}", name)
    for folder in glob.glob("ours/sequence/*"):
        seen[folder] = context.sequenceFile(folder).collect()


def write_writables(spark, plan, seen):
    """Hadoop's own writer, which can also compress each record, and add metadata."""
    hadoop = spark._jvm.org.apache.hadoop
    io, conf = hadoop.io, spark._jsc.hadoopConfiguration()
    writer, types = io.SequenceFile.Writer, io.SequenceFile.CompressionType

    def write(path, values, compression):
        metadata = io.SequenceFile.Metadata()
        metadata.set(io.Text("by"), io.Text("Hadoop"))
        options = spark.sparkContext._gateway.new_array(writer.Option, 5)
        options[0], options[1] = writer.file(hadoop.fs.Path(path)), compression
        options[2], options[3] = writer.keyClass(io.Text().getClass()), writer.metadata(metadata)
        options[4] = writer.valueClass(values[0].getClass())
        file = io.SequenceFile.createWriter(conf, options)
        for value in values:
            file.append(io.Text("k"), value)
            file.sync()
        file.close()
        seen[path] = "".join(f"k\t{value.toString()}\n" for value in values)

    for name, values in plan["writables"].items():
        make = (lambda _: io.NullWritable.get()) if name == "NullWritable" else getattr(io, name)
        write(f"theirs/writables/{name}", list(map(make, values)), writer.compression(types.NONE))
    for codec in plan["codecs"]["sequence"][1:]:
        made = hadoop.util.ReflectionUtils.newInstance(
            getattr(io.compress, codec)().getClass(), conf
        )
        texts = list(map(io.Text, plan["writables"]["Text"]))
        write(f"theirs/records/{codec}", texts, writer.compression(types.RECORD, made))


def exchange_avro(spark, plan, seen):
    """Spark's own Avro source is no part of pyspark, but the library that it writes with is."""
    avro, java = spark._jvm.org.apache.avro, spark._jvm.java
    text, lines = plan["avro"]
    schema = avro.Schema.Parser().parse(text)
    decode = avro.generic.GenericDatumReader(schema).read
    records = [decode(None, avro.io.DecoderFactory.get().jsonDecoder(schema, n)) for n in lines]
    for codec in plan["codecs"]["avro"]:
        (folder := Path(f"theirs/avro/{codec}/day=a%2Fb")).mkdir(parents=True)
        file = avro.file.DataFileWriter(avro.generic.GenericDatumWriter(schema))
        file.setCodec(avro.file.CodecFactory.fromString(codec))
        file.create(schema, java.io.File(str(folder.absolute() / "part.avro")))
        for record in records:
            file.append(record)
            file.sync()
        file.close()
    for path in glob.glob("ours/avro/*/*.avro"):
        # Java copies the records that it has decoded, which shows what it saw.
        source = java.io.File(str(Path(path).absolute()))
        file = avro.file.DataFileReader(source, avro.generic.GenericDatumReader())
        copy = avro.file.DataFileWriter(avro.generic.GenericDatumWriter(file.getSchema()))
        copy.create(file.getSchema(), java.io.File(f"{source.getParent()}/_copy"))
        while file.hasNext():
            copy.append(file.next())
        copy.close()
