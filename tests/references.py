"""Each catalog model as its publisher runs it. `benchmarks/agreement.py` uses this too."""

import numpy as np
import torch
from PIL import Image, ImageOps


def upright(paths):
    return (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths)


def reference(entry, paths):
    """The probabilities (or None) and features of each photo, from timm or transformers."""
    photos = upright(paths)
    with torch.inference_mode():
        if entry.repository.startswith("timm/"):
            import timm

            net = timm.create_model(f"hf-hub:{entry.repository}@{entry.revision}", pretrained=True)
            transform = timm.data.create_transform(
                **timm.data.resolve_model_data_config(net.eval())
            )
            scores, features = [], []
            for photo in photos:
                maps = net.forward_features(transform(photo)[None])
                scores.append(net.forward_head(maps).softmax(1)[0].numpy())
                features.append(net.forward_head(maps, pre_logits=True)[0].numpy())
            return np.stack(scores), np.stack(features)

        from transformers import AutoImageProcessor, AutoModel

        source = {"pretrained_model_name_or_path": entry.repository, "revision": entry.revision}
        process = AutoImageProcessor.from_pretrained(**source, backend="pil")
        net = AutoModel.from_pretrained(**source)
        outputs = (net(**process(photo, return_tensors="pt")).pooler_output for photo in photos)
        return None, torch.cat(list(outputs)).numpy()


def text_reference(entry, texts):
    """Each text's vector from sentence-transformers, or its probabilities from transformers."""
    if entry.task == "embedding":
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(entry.repository, revision=entry.revision).encode(texts)

    from transformers import pipeline

    classify = pipeline("text-classification", entry.repository, revision=entry.revision)
    results = classify(texts, top_k=None, truncation=True)
    return [[c["score"] for c in sorted(classes, key=lambda c: c["label"])] for classes in results]


@torch.inference_mode()
def objects_reference(source, paths, threshold=0.5, revision=None):
    """Each photo's objects from transformers, likeliest first, as rows of class, probability and
    the box's four sides, clipped."""
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    process = AutoImageProcessor.from_pretrained(source, revision=revision, backend="pil")
    net = AutoModelForObjectDetection.from_pretrained(source, revision=revision)
    for photo in upright(paths):
        answer = net(**process(photo, return_tensors="pt"))
        (found,) = process.post_process_object_detection(answer, threshold, [photo.size[::-1]])
        boxes = found["boxes"].numpy().clip(0, photo.size * 2)
        rows = np.column_stack([found["labels"], found["scores"], boxes])
        yield rows[np.argsort(-rows[:, 1], kind="stable")]


def as_rows(objects):
    """A `Detector`'s result in that form."""
    return np.reshape([(each["index"], each.probability, *each.box) for each in objects], (-1, 6))


@torch.inference_mode()
def towers_reference(source, paths, texts, revision=None):
    """From transformers: the photos' and the texts' unit vectors, and a softmax over the texts."""
    from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

    process = AutoImageProcessor.from_pretrained(source, revision=revision, backend="pil")
    tokenize = AutoTokenizer.from_pretrained(source, revision=revision)
    net = AutoModel.from_pretrained(source, revision=revision)
    longest = net.config.text_config.max_position_embeddings
    options = {"padding": "max_length", "truncation": True, "max_length": longest}
    tokens = tokenize(texts, return_tensors="pt", **options)
    if net.config.model_type == "siglip":  # It was trained with no mask.
        tokens = {"input_ids": tokens["input_ids"]}
    answer = net(**tokens, **process(list(upright(paths)), return_tensors="pt"))
    chances = answer.logits_per_image.softmax(1)
    return answer.image_embeds.numpy(), answer.text_embeds.numpy(), chances.numpy()


def spans_reference(source, texts, revision=None, **options):
    """Each text's entities from transformers' pipeline: label, start, end and probability."""
    from transformers import pipeline

    tag = pipeline("token-classification", source, revision=revision, aggregation_strategy="first")
    return [
        [(e["entity_group"], e["start"], e["end"], float(e["score"])) for e in tag(text, **options)]
        for text in texts
    ]


def assert_same_spans(found, expected):
    for spans, entities in zip(found, expected, strict=True):
        assert [(s.label, s.start, s.end) for s in spans] == [each[:3] for each in entities]
        chances = [each[3] for each in entities]
        np.testing.assert_allclose([span.probability for span in spans], chances, atol=1e-4)
