// A project of its own. `sbt assembly` makes target/app.jar, for spark-submit.
scalaVersion := "2.13.16"
libraryDependencies ++= Seq(
  "sparkdeep" %% "sparkdeep" % "0.1.0",
  "org.apache.spark" %% "spark-mllib" % "4.0.1" % Provided
)

assembly / assemblyOutputPath := target.value / "app.jar"
assembly / assemblyOption ~= (_.withIncludeScala(false))
// Native code finds ai.djl, ai.onnxruntime and com.luciad by name, so those cannot be renamed.
assembly / assemblyShadeRules := Seq("com.twelvemonkeys", "com.drew", "com.google.gson")
  .map(name => ShadeRule.rename(s"$name.**" -> s"shaded.$name.@1").inAll)
assembly / assemblyMergeStrategy := {
  case path if path.startsWith("META-INF/") || path.contains(".dSYM/") => MergeStrategy.discard
  case _                                                               => MergeStrategy.first
}
