import java.io.IOException;
import java.util.StringTokenizer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;

/** Hadoop's own MapReduce on its local runner: java Jobs wordcount|sort CORES IN OUT */
public class Jobs {
  public static class Words extends Mapper<LongWritable, Text, Text, LongWritable> {
    private final Text word = new Text();
    private final LongWritable one = new LongWritable(1);

    @Override
    protected void map(LongWritable offset, Text line, Context out)
        throws IOException, InterruptedException {
      for (StringTokenizer words = new StringTokenizer(line.toString()); words.hasMoreTokens(); ) {
        word.set(words.nextToken());
        out.write(word, one);
      }
    }
  }

  public static class Lines extends Mapper<LongWritable, Text, Text, NullWritable> {
    @Override
    protected void map(LongWritable offset, Text line, Context out)
        throws IOException, InterruptedException {
      out.write(line, NullWritable.get());
    }
  }

  /** The keys are uniform over the printable bytes, which spares Hadoop the sampling. */
  public static class Ranges extends Partitioner<Text, NullWritable> {
    @Override
    public int getPartition(Text key, NullWritable value, int partitions) {
      return (key.getBytes()[0] - '!') * partitions / ('~' - '!' + 1);
    }
  }

  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.set("mapreduce.local.map.tasks.maximum", args[1]);
    conf.set("mapreduce.local.reduce.tasks.maximum", args[1]);
    conf.set("mapreduce.job.reduces", args[1]);
    conf.set("mapreduce.task.io.sort.mb", "400");
    conf.set("mapreduce.client.completion.pollinterval", "20");
    conf.set("hadoop.tmp.dir", System.getProperty("java.io.tmpdir"));
    Job job = Job.getInstance(conf);
    job.setOutputKeyClass(Text.class);
    if (args[0].equals("wordcount")) {
      job.setMapperClass(Words.class);
      job.setCombinerClass(LongSumReducer.class);
      job.setReducerClass(LongSumReducer.class);
      job.setOutputValueClass(LongWritable.class);
    } else {
      job.setMapperClass(Lines.class);
      job.setPartitionerClass(Ranges.class);
      job.setOutputValueClass(NullWritable.class);
    }
    FileInputFormat.addInputPath(job, new Path(args[2]));
    FileOutputFormat.setOutputPath(job, new Path(args[3]));
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
