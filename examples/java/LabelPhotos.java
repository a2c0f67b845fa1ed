import static org.apache.spark.sql.functions.col;

import org.apache.spark.sql.SparkSession;
import sparkdeep.Classifier;
import sparkdeep.SparkDeep;

/** Shows each photo's likeliest class. Its argument is a folder. */
public final class LabelPhotos {
  public static void main(String[] args) {
    SparkSession spark = SparkSession.builder().appName("Label photos").getOrCreate();
    Classifier classify = SparkDeep.classifier("MobileNetV3").withTopK(1);
    SparkDeep.readImages(args[0]).select(col("path"), classify.apply("content")).show(false);
    spark.stop();
  }
}
