val scala212 = "2.12.18"
val scala213 = "2.13.16"
// The oldest Spark of each line, so that a jar runs on the later ones.
val spark3 = "3.5.0"
val spark4 = "4.0.1"
val sparkVersion = settingKey[String]("The Spark to build against")
val packageFolder = file("python/sparkdeep")

ThisBuild / organization := "sparkdeep"
ThisBuild / version := IO.read(packageFolder / "version.py").split('"')(1)
ThisBuild / licenses := Seq(License.Apache2)
ThisBuild / scalaVersion := scala213

val libraries = Seq(
  "ai.djl.onnxruntime" % "onnxruntime-engine" % "0.36.0",
  "ai.djl.huggingface" % "tokenizers" % "0.36.0",
  // Later releases upload telemetry.
  "com.microsoft.onnxruntime" % "onnxruntime" % "1.28.0",
  "com.drewnoakes" % "metadata-extractor" % "2.22.0",
  "com.twelvemonkeys.imageio" % "imageio-tiff" % "3.15.0",
  // libwebp itself: faster than a decoder in Java, and with Pillow's pixels.
  "com.github.usefulness" % "webp-imageio" % "0.11.0",
  // Its packages differ from those of the HttpClient 4 in Spark, so neither needs renaming.
  "org.apache.httpcomponents.client5" % "httpclient5" % "5.6.5",
  // For strings in UTF-8, which ONNX Runtime's Java binding cannot pass.
  "net.java.dev.jna" % "jna" % "5.17.0"
)

val pytorch = Seq(
  "ai.djl.pytorch" % "pytorch-engine" % "0.36.0",
  "ai.djl.pytorch" % "pytorch-jni" % "2.7.1-0.36.0",
  ("ai.djl.pytorch" % "pytorch-native-cpu" % "2.7.1").classifier("linux-x86_64")
)

val sparkSettings = Seq(
  crossScalaVersions := Seq(scala212, scala213),
  sparkVersion := (if (scalaVersion.value == scala212) spark3 else spark4),
  libraryDependencies += "org.apache.spark" %% "spark-mllib" % sparkVersion.value % Provided,
  scalacOptions ++= Seq("-release", "11", "-deprecation", "-feature", "-unchecked", "-Xlint"),
  javacOptions ++= Seq("--release", "11"),
  Compile / compile / scalacOptions += "-Xfatal-warnings"
)

val librarySettings = sparkSettings ++ Seq(
  sourceDirectory := (ThisBuild / baseDirectory).value / "jvm" / "src",
  Compile / unmanagedSourceDirectories +=
    (Compile / sourceDirectory).value / s"spark-${sparkVersion.value.head}",
  // Spark 3.5's commons-compress lacks what replaces these in Spark 4's.
  scalacOptions += "-Wconf:cat=deprecation&origin=org\\.apache\\.commons\\.compress\\..*:s",
  libraryDependencies ++= libraries ++
    (pytorch :+ "org.scalatest" %% "scalatest" % "3.2.19").map(_ % Test),
  Compile / resourceGenerators += Def.task {
    val out = (Compile / resourceManaged).value / "sparkdeep"
    IO.copyDirectory(packageFolder / "models" / "data", out / "catalog")
    IO.copyFile(packageFolder / "image" / "read_options.json", out / "read_options.json")
    IO.write(out / "version", version.value)
    (out ** "*").get.filter(_.isFile)
  }.taskValue,
  Test / fork := true,
  Test / envVars += "SPARK_LOCAL_IP" -> "127.0.0.1",
  Test / javaOptions ++= "-Xmx1g" +: Seq("lang", "lang.invoke", "net", "nio", "util")
    .map("java." + _)
    .:+("sun.nio.ch")
    .map(name => s"--add-opens=java.base/$name=ALL-UNNAMED")
)

// For Spark 3.5 on Scala 2.12, and for Spark 4.
lazy val core = (project in file("jvm")).settings(name := "sparkdeep", librarySettings)

// For Spark 3.5 on Scala 2.13. `spark3On213/stageSpark` gathers that Spark, which PyPI lacks.
val stageSpark = taskKey[Unit]("Copy Spark's jars into target/spark")
lazy val spark3On213 = (project in file("jvm/spark3")).settings(
  name := "sparkdeep-spark3",
  librarySettings,
  crossScalaVersions := Seq(scala213),
  sparkVersion := spark3,
  stageSpark := {
    val spark = "org.apache.spark" % "spark-mllib_2.13" % spark3
    val jars = dependencyResolution.value.retrieve(spark, None, target.value, streams.value.log)
    IO.delete(target.value / "spark")
    for (jar <- jars.fold(problem => throw problem.resolveException, identity))
      IO.copyFile(jar, target.value / "spark" / jar.getName)
  }
)

// Everything that `core` needs and Spark does not bring, as one jar for both Scala versions.
lazy val bundle = (project in file("jvm/bundle")).settings(
  autoScalaLibrary := false,
  crossPaths := false,
  publish / skip := true,
  libraryDependencies ++= libraries,
  excludeDependencies ++=
    Seq("com.google.code.gson", "org.apache.commons", "org.slf4j")
      .map(ExclusionRule(_)),
  assembly / assemblyMergeStrategy := {
    case path if path.contains(".dSYM/") => MergeStrategy.discard
    // The image plug-ins are made by name, so that the user's own ImageIO calls stay as they are.
    case path if path.startsWith("META-INF/services/javax.imageio") => MergeStrategy.discard
    // The tokenizers jar would make its Rust engine DJL's default.
    case "META-INF/services/ai.djl.engine.EngineProvider" => MergeStrategy.discard
    // On the classpath, JNA would be started by DJL to look for CUDA. StringTensors loads it here.
    case path if path.startsWith("com/sun/jna/") =>
      CustomMergeStrategy.rename(file => s"sparkdeep/jna/${file.target}")
    case path if path.endsWith("module-info.class") => MergeStrategy.discard
    case path                                       => MergeStrategy.defaultMergeStrategy(path)
  }
)

lazy val examples = (project in file("examples/scala"))
  .dependsOn(core)
  .settings(sparkSettings, publish / skip := true, Compile / scalaSource := baseDirectory.value)

// `benchmarks/stage` gathers the jars for benchmarks/interfaces.py.
val stage = taskKey[Unit]("Copy this project's jar, and DJL's PyTorch engine, into target/")
lazy val benchmarks = (project in file("benchmarks/scala"))
  .dependsOn(core)
  .settings(
    sparkSettings,
    publish / skip := true,
    Compile / scalaSource := baseDirectory.value,
    libraryDependencies ++= pytorch,
    stage := {
      val engine = (Runtime / managedClasspath).value.files.filter(_.getName.startsWith("pytorch"))
      IO.copy(engine.map(jar => jar -> target.value / "jars" / jar.getName))
      IO.copyFile((Compile / packageBin).value, target.value / "benchmarks.jar")
    }
  )

lazy val root = (project in file("."))
  .aggregate(core, examples, benchmarks)
  .settings(
    crossScalaVersions := Nil,
    publish / skip := true,
    // So that scalafmt covers the example that is a build of its own.
    Compile / scalafmt / unmanagedSources := (file("examples/sbt-app") * ("*.scala" | "*.sbt")).get
  )

val jarFolder = packageFolder / "jars"
val stageJar = taskKey[Unit]("Copy this project's jar into the Python package")
Seq(core, spark3On213).map { library =>
  library / stageJar := IO.copyFile(
    (library / Compile / packageBin).value,
    jarFolder / s"${(library / name).value}_${(library / scalaBinaryVersion).value}.jar"
  )
}
bundle / stageJar :=
  IO.copyFile((bundle / assembly).value, jarFolder / "sparkdeep-dependencies.jar")
addCommandAlias("stageJars", "+core/stageJar; spark3On213/stageJar; bundle/stageJar")
