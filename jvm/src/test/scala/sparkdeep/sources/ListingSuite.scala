package sparkdeep.sources

import java.net.URI
import java.nio.file.Files
import java.util.concurrent.{ConcurrentLinkedQueue, CyclicBarrier, TimeUnit}
import java.util.concurrent.atomic.AtomicInteger

import scala.util.Random

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs._
import org.scalatest.funsuite.AnyFunSuite

import sparkdeep.models.Disk

/** `SCHEME://FOLDERS-FILES/`: that many folders, each with that many files, made up as they are listed. */
class SyntheticFiles extends RawLocalFileSystem {
  private var uri = URI.create("made-up:///")
  private def counts = uri.getHost.split('-').map(_.toInt)

  override def initialize(name: URI, conf: Configuration): Unit = {
    super.initialize(name, conf)
    uri = name.resolve("/")
  }
  override def getUri: URI = Option(uri).getOrElse(URI.create("made-up:///"))
  override def getFileStatus(path: Path): FileStatus = new FileStatus(0, true, 0, 0, 0, path)

  override def listStatusIterator(folder: Path): RemoteIterator[FileStatus] =
    if (folder.isRoot) remote(folders(folder).map(getFileStatus))
    else {
      SyntheticFiles.onFolder.get(uri.toString).foreach(_())
      remote(files(folder))
    }

  override def listFiles(folder: Path, recursive: Boolean): RemoteIterator[LocatedFileStatus] = {
    SyntheticFiles.onFolder.get(uri.toString).foreach(_())
    val all = if (folder.isRoot) folders(folder).flatMap(files) else files(folder)
    remote(all.map(new LocatedFileStatus(_, null)))
  }

  private def folders(root: Path) = Iterator.range(0, counts(0)).map(i => new Path(root, s"f$i"))

  private def files(folder: Path): Iterator[FileStatus] = {
    val random = new Random(folder.getName.hashCode)
    def hex = java.lang.Long.toHexString(random.nextLong())
    Iterator.range(0, counts(1)).map { i =>
      val (path, etag) = (new Path(s"$folder/IMG_$i.jpg"), hex + hex)
      new FileStatus(random.nextInt(200000).toLong, false, 0, 0, i.toLong, path) with EtagSource {
        def getEtag: String = etag
      }
    }
  }

  private def remote[A](items: Iterator[A]): RemoteIterator[A] = new RemoteIterator[A] {
    def hasNext: Boolean = items.hasNext
    def next(): A = items.next()
  }
}

object SyntheticFiles {

  /** For each root, since the threads of a failed listing may still be running in the next test. */
  val onFolder = scala.collection.concurrent.TrieMap.empty[String, () => Unit]
}

class ListingSuite extends AnyFunSuite {
  private def list(path: String, local: LocalFolders = new LocalFolders(_ => false, false)) = {
    val (conf, found) = (new Configuration, new SortedFiles(Ordering.by(_.path)))
    for (scheme <- Seq("made-up", "gs"))
      conf.set(s"fs.$scheme.impl", classOf[SyntheticFiles].getName)
    assert(new Listing(conf, FileNames(None, true), true, local)(Seq(path))(found.add).isEmpty)
    found.drain()
  }

  private def whileListing(root: String)(onFolder: => Unit) = {
    SyntheticFiles.onFolder(root) = () => onFolder
    try list(root)
    finally SyntheticFiles.onFolder -= root
  }

  test("folders are listed side by side, and a failure in one fails the listing") {
    val together = new CyclicBarrier(16)
    assert(whileListing("made-up://16-2/")(together.await(20, TimeUnit.SECONDS)).size == 32)
    assertThrows[ArithmeticException](
      whileListing("made-up://500-2/")(throw new ArithmeticException)
    )
  }

  test("an object store lists many small folders as one tree, and large ones each by itself") {
    def listings(path: String, files: Int): Int = {
      val count = new AtomicInteger
      assert(whileListing(path)(count.incrementAndGet()).size == files)
      count.get
    }
    assert(listings("gs://3000-2/", 6000) == 1)
    assert(listings("gs://4-1500/", 6000) == 5)
  }

  test("any files come back sorted, whole, and each once") {
    val random = new Random(1)
    for (count <- Seq(0, 1, 1024, 120000)) {
      val files = Vector.fill(count) {
        val number = random.nextInt(count)
        ListedFile(
          s"file:/\ud83d${('\udc00' + number % 7).toChar}/$number",
          number.toLong,
          -1,
          s"e$number"
        )
      }
      val sorter = new SortedFiles(Ordering.by(_.path))
      files.foreach(sorter.add)
      assert(sorter.drain().toVector == files.distinct.sortBy(_.path))
    }
  }

  test("a set of hashes knows just the paths that were added") {
    val seen = new SeenPaths
    assert((0 until 100000).forall(i => seen.add(s"$i") && !seen.add(s"$i")))
    assert((0 until 200000).forall(i => seen.contains(s"$i") == i < 100000))
  }

  test("a watched folder gives every file that arrives, also after it was long unchanged") {
    val root = Files.createTempDirectory(Disk.scratch, "watched")
    val deep = Files.createDirectories(root.resolve("a/b"))
    val known = new ConcurrentLinkedQueue[String]
    val local = new LocalFolders(known.contains, true)
    def news() = list(root.toString, local).map { file => known.add(file.path); file.path }.toList
    Files.createSymbolicLink(root.resolve("a/link.jpg"), deep.resolve("late"))
    assert(news().isEmpty)
    Thread.sleep(2100)
    assert(news().isEmpty && news().isEmpty)
    for (name <- Seq("1.jpg", "2.jpg")) {
      Files.createFile(deep.resolve(name))
      assert(news() == List(s"file:$deep/$name"))
    }
    Files.createFile(deep.resolve("late"))
    assert(news() == List(s"file:$root/a/link.jpg"))
  }
}
