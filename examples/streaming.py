"""Classifies photos as they arrive in a folder, and appends the labels to a Parquet table.

    python examples/streaming.py INBOX OUTPUT [--once]

Stop it and start it again at any time: each photo is in the table once. With `--once` it ends when
it has caught up.
"""

import sys

import sparkdeep


def main(inbox: str, output: str, *flags: str) -> None:
    photos = sparkdeep.read_images(inbox, stream=True, maxFilesPerTrigger=1000)
    predict = sparkdeep.Predictor("MobileNetV3", outputs=["labels", "error"])
    labelled = photos.select("path", predict("content").alias("y")).select("path", "y.*")

    writer = labelled.writeStream.option("checkpointLocation", f"{output}/checkpoint")
    once = "--once" in flags
    writer = (
        writer.trigger(availableNow=True) if once else writer.trigger(processingTime="5 seconds")
    )
    writer.start(f"{output}/labels", format="parquet").awaitTermination()


if __name__ == "__main__":
    main(*sys.argv[1:])
