"""Each catalog model as its publisher runs it. `benchmarks/agreement.py` uses this too."""

import numpy as np
import torch
from PIL import Image, ImageOps


def reference(entry, paths):
    """The probabilities (or None) and features of each photo, from timm or transformers."""
    photos = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths)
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
