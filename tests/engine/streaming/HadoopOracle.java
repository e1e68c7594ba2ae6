import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.FileInputFormat;
import org.apache.hadoop.mapred.FileOutputFormat;
import org.apache.hadoop.mapred.JobClient;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.lib.KeyFieldBasedComparator;
import org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner;

/**
 * Answers questions with Hadoop's own classes. Each line of the file that it is given is one, with
 * its fields in hexadecimal:
 *
 *   job INPUT OUTPUT NAME VALUE ...       runs a job with the local runner
 *   partition SEPARATOR OPTIONS KEY ...   prints each key's hash, masked
 *   compare SEPARATOR OPTIONS KEY ...     prints how each key compares with the next
 */
public class HadoopOracle {
    public static void main(String[] args) throws Exception {
        for (String line : Files.readAllLines(Paths.get(args[0]))) {
            List<Text> fields = new ArrayList<>();
            for (String field : line.split(" ", -1)) {
                fields.add(new Text(HexFormat.of().parseHex(field)));
            }
            String question = fields.get(0).toString();
            String first = fields.get(1).toString();
            String second = fields.get(2).toString();
            List<Text> rest = fields.subList(3, fields.size());
            if (question.equals("job")) {
                runJob(first, second, rest);
            } else {
                JobConf conf = new JobConf(false);
                conf.set("mapreduce.map.output.key.field.separator", first);
                conf.set("mapreduce.partition.keypartitioner.options", second);
                conf.set("mapreduce.partition.keycomparator.options", second);
                if (question.equals("partition")) {
                    partition(conf, rest);
                } else {
                    compare(conf, rest);
                }
            }
            System.out.println();
        }
    }

    static void runJob(String input, String output, List<Text> properties) throws Exception {
        JobConf conf = new JobConf();
        conf.set("mapreduce.client.completion.pollinterval", "10");
        conf.set("mapreduce.task.io.sort.mb", "2");
        for (int i = 0; i < properties.size(); i += 2) {
            conf.set(properties.get(i).toString(), properties.get(i + 1).toString());
        }
        FileInputFormat.setInputPaths(conf, new Path(input));
        FileOutputFormat.setOutputPath(conf, new Path(output));
        JobClient.runJob(conf);
    }

    static void partition(JobConf conf, List<Text> keys) {
        KeyFieldBasedPartitioner<Text, Text> partitioner = new KeyFieldBasedPartitioner<>();
        partitioner.configure(conf);
        for (Text key : keys) {
            System.out.print(partitioner.getPartition(key, key, Integer.MAX_VALUE) + " ");
        }
    }

    static void compare(JobConf conf, List<Text> keys) throws Exception {
        KeyFieldBasedComparator<Text, Text> comparator = new KeyFieldBasedComparator<>();
        comparator.configure(conf);
        for (int i = 1; i < keys.size(); i++) {
            byte[] a = stored(keys.get(i - 1));
            byte[] b = stored(keys.get(i));
            // Each is followed by one more byte, as it is in Hadoop's sort buffer.
            int forward = comparator.compare(a, 0, a.length - 1, b, 0, b.length - 1);
            int backward = comparator.compare(b, 0, b.length - 1, a, 0, a.length - 1);
            System.out.print(Integer.signum(forward) - Integer.signum(backward) + " ");
        }
    }

    static byte[] stored(Text key) throws Exception {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        key.write(new DataOutputStream(bytes));
        bytes.write(0);
        return bytes.toByteArray();
    }
}
