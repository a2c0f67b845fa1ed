"""`convert` of text models, which are tiny and random, against the libraries that they are from."""

import json
import re

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import sparkdeep
from test_convert import BACKENDS, STEPS, check

pytestmark = pytest.mark.slow

WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "it", "was", "awful", "wonderful", "query", "a", "cat"]
SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 24,
    "initializer_range": 0.5,
    "bos_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
}
TEXTS = ["a cat", "it was a cat", "it was awful " * 130 + "it was wonderful " * 130]
ENTAILMENT = {0: "CONTRADICTION", 1: "NEUTRAL", 2: "ENTAILMENT"}


def tokenizer_of(hf, template="[CLS] $A [SEP]", **options):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    ends = [("[CLS]", 0), ("[SEP]", 2)]
    pair = "[CLS] $A [SEP] $B:1 [SEP]:1"
    words.post_processor = processors.TemplateProcessing(template, pair, special_tokens=ends)
    special = {"cls_token": "[CLS]", "pad_token": "[PAD]", "sep_token": "[SEP]"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=words, **special | options)


def network(hf, kind, **config):
    return getattr(hf, kind)(getattr(hf, kind).config_class(**SIZES | config)).eval()


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def sentence_model(hf, folder, pooling=(), **options):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    encoder = modules.Transformer(str(saved(folder, network(hf, "BertModel"), tokenizer_of(hf))))
    parts = [encoder, modules.Pooling(8, **dict(pooling)), modules.Normalize()]
    return SentenceTransformer(modules=parts, device="cpu", **options)


def results(net, tokenizer, max_length, texts=TEXTS):
    """For each text, the logits and the last layer's vector for each token."""
    options = {"truncation": True, "max_length": max_length, "return_tensors": "pt"}
    found = [net(**tokenizer(text, **options), output_hidden_states=True) for text in texts]
    logits = np.array([each.logits[0].detach().numpy() for each in found])
    return logits, [each.hidden_states[-1][0].detach().numpy() for each in found]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def fields(folder):
    return json.loads((folder / "sparkdeep.json").read_text())


def text_network(source):
    from sparkdeep.authoring import from_text

    return from_text.text_network(source)


def refused(source, out, message, **options):
    with pytest.raises(sparkdeep.ModelError, match=message):
        sparkdeep.convert(source, out, **options)
    assert not out.exists()


def test_a_classifier_that_keeps_the_end_of_a_text(hf, spark, tmp_path):
    net = network(hf, "BertForSequenceClassification", id2label={1: "yes", 0: "no"})
    tokenizer = tokenizer_of(hf, truncation_side="left")
    source = saved(tmp_path / "source", net, tokenizer)
    folder = sparkdeep.convert(source, tmp_path / "out", output_names=["logits"])
    logits, vectors = results(net, tokenizer, 24)
    assert np.abs(logits - results(net, tokenizer_of(hf), 24)[0]).max() > 0.01
    check(folder, TEXTS, softmax(logits), outputs="scores")
    check(folder, TEXTS, [each[0] for each in vectors], sparkdeep.Embedder)
    assert fields(folder)["labels"] == ["no", "yes"]


def test_a_roberta_regression_whose_tokenizer_states_no_length(hf, spark, tmp_path):
    net = network(hf, "RobertaForSequenceClassification", num_labels=1, problem_type="regression")
    source = saved(tmp_path / "source", net, tokenizer_of(hf))
    folder = sparkdeep.convert(source, tmp_path / "out")
    assert fields(folder)["max_length"] == 22
    assert {"truncation_side", "prompt"}.isdisjoint(fields(folder))
    check(folder, TEXTS, results(net, tokenizer_of(hf), 22)[0], outputs="scores")


def test_a_masked_language_model_embeds(hf, spark, tmp_path):
    net = network(hf, "RobertaForMaskedLM")
    folder = sparkdeep.convert(saved(tmp_path / "source", net, tokenizer_of(hf)), tmp_path / "out")
    options = {"truncation": True, "max_length": 22, "return_tensors": "pt"}
    vectors = [net.roberta(**tokenizer_of(hf)(text, **options))[0][0].detach() for text in TEXTS]
    check(folder, TEXTS, [each.mean(0) for each in vectors], sparkdeep.Embedder)


@pytest.mark.parametrize(("kind", "pad", "last"), [("GPT2", None, -1), ("Llama", 2, -2)])
def test_a_decoder_has_the_features_that_its_head_reads(hf, spark, tmp_path, kind, pad, last):
    net = network(hf, f"{kind}ForSequenceClassification", pad_token_id=pad)
    tokenizer = tokenizer_of(hf, "$A" if pad is None else "[CLS] $A [SEP]")
    folder = sparkdeep.convert(saved(tmp_path / "source", net, tokenizer), tmp_path / "out")
    logits, vectors = results(net, tokenizer, 24)
    features = np.array([each[last] for each in vectors])
    np.testing.assert_allclose(features @ net.score.weight.detach().numpy().T, logits, atol=1e-5)
    check(folder, TEXTS, features, sparkdeep.Embedder)
    check(folder, TEXTS, softmax(logits), outputs="scores")


def test_a_default_prompt_and_truncate_dim(hf, spark, tmp_path):
    options = {"prompts": {"query": "query "}, "default_prompt_name": "query", "truncate_dim": 3}
    model = sentence_model(hf, tmp_path / "encoder", **options)
    folder = sparkdeep.convert(saved(str(tmp_path / "source"), model), tmp_path / "out")
    check(folder, TEXTS, model.encode(TEXTS), sparkdeep.Embedder)
    unit = model.encode(TEXTS, normalize_embeddings=True)
    check(folder, TEXTS, unit, sparkdeep.Embedder, normalize=True)


def test_a_chosen_length_and_a_prompt_that_pooling_leaves_out(hf, spark, tmp_path):
    pooling = {"pooling_mode": ["mean", "weightedmean", "cls"], "include_prompt": False}
    model = sentence_model(hf, tmp_path / "encoder", pooling, prompts={"query": "it was a query "})
    steps = {"prompt": "a query ", "max_length": 12}
    folder = sparkdeep.convert(model, tmp_path / "out", preprocessing=steps)
    assert model.max_seq_length == 24
    model.max_seq_length = 12
    check(folder, TEXTS, model.encode(TEXTS, prompt="a query "), sparkdeep.Embedder)
    check(folder, TEXTS, model.encode_query(TEXTS), sparkdeep.Embedder, prompt="query")


PAIRS = [(TEXTS[0], TEXTS[1]), (TEXTS[1], "cat [SEP] cat"), (TEXTS[0], TEXTS[2]), (TEXTS[2],) * 2]


def test_one_unnamed_score_is_a_cross_encoder(hf, spark, tmp_path):
    from sentence_transformers import CrossEncoder

    tokenizer = tokenizer_of(
        hf, model_input_names=["input_ids", "token_type_ids", "attention_mask"]
    )
    source = saved(
        tmp_path / "source", network(hf, "BertForSequenceClassification", num_labels=1), tokenizer
    )
    model = CrossEncoder(str(source), max_length=14)
    model.save_pretrained(str(tmp_path / "tuned"), create_model_card=False)
    folder = sparkdeep.convert(tmp_path / "tuned", tmp_path / "out")
    check(folder, PAIRS, model.predict(PAIRS), sparkdeep.Reranker)
    assert b"first_token" in (folder / "model.onnx").read_bytes()
    assert (
        text_network(str(source)).fields.items()
        >= {"input": "pair", "activation": "sigmoid"}.items()
    )
    assert text_network(model).fields["max_length"] == 14


def test_bart_takes_labels_as_the_zero_shot_pipeline(hf, spark, tmp_path):
    sizes = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 8}.items()
    }
    config = hf.BartConfig(
        vocab_size=len(WORDS),
        d_model=8,
        max_position_embeddings=24,
        init_std=0.5,
        **sizes,
        id2label=ENTAILMENT,
        label2id={label: index for index, label in ENTAILMENT.items()},
    )
    net, tokenizer = (
        hf.BartForSequenceClassification(config).eval(),
        tokenizer_of(hf, model_max_length=24),
    )
    folder = sparkdeep.convert(saved(tmp_path / "source", net, tokenizer), tmp_path / "out")
    classify = hf.pipeline("zero-shot-classification", net, tokenizer=tokenizer)
    texts = [*TEXTS, "cat [SEP]"]
    for labels in (["awful", "a wonderful cat", "query"], ["cat"]):
        expected = classify(texts, labels)
        for backend in BACKENDS:
            found = sparkdeep.Classifier(folder, labels=labels, backend=backend).predict(texts)
            assert [[e.label for e in row] for row in found] == [e["labels"] for e in expected]
            chances = [[each.probability for each in row] for row in found]
            np.testing.assert_allclose(chances, [e["scores"] for e in expected], atol=1e-4)


def test_a_tagger_whose_tokenizer_has_no_word_pieces(hf, spark, tmp_path):
    from references import assert_same_spans, spans_reference

    tags = dict(enumerate(["O", "B-X", "I-X", "S-Y", "Z"]))
    net = network(hf, "RobertaForTokenClassification", id2label=tags)
    source = saved(tmp_path / "source", net, tokenizer_of(hf, unk_token="[UNK]"))
    folder = sparkdeep.convert(source, tmp_path / "out")
    texts = ["it was a cat, it was\nawful", "a,cat 🙂 query wonderful a a it was it a cat cat"]
    expected = spans_reference(str(source), texts)
    assert all(expected)
    for backend in BACKENDS:
        assert_same_spans(sparkdeep.Tagger(folder, backend=backend).predict(texts), expected)


def test_a_way_of_truncating_that_cannot_be_described_is_found(hf, tmp_path):
    model = sentence_model(hf, tmp_path / "encoder")
    model[0].processing_kwargs = {"text": {"max_length": 23}}
    refused(model, tmp_path / "out", "for a long text, the output features .* must truncate")


def test_a_live_encoder_needs_pooling_and_a_length_that_it_takes(hf, spark, tmp_path):
    net, out = network(hf, "BertModel"), tmp_path / "out"
    steps = {"tokenizer": saved(tmp_path, tokenizer_of(hf)) / "tokenizer.json", "max_length": 24}
    examples = {"input_ids": np.array([[0, 4, 5, 2]])}
    refused(net, out, 'Add "pooling"', example_inputs=examples, preprocessing=steps)
    steps |= {"pooling": "cls", "max_length": 25}
    refused(net, out, "up to its max_length", example_inputs=examples, preprocessing=steps)


@pytest.mark.parametrize(
    ("model_type", "kind"),
    [
        ("bert", "BertForQuestionAnswering"),
        ("bert", "BertForMultipleChoice"),
        ("bert", "HF_ColBERT"),
        ("gpt2", "GPT2LMHeadModel"),
        ("llama", "LlamaForCausalLM"),
        ("t5", "T5ForConditionalGeneration"),
        ("detr", "DetrForSegmentation"),
        ("vit", "ViTForMaskedImageModeling"),
        ("owlvit", "OwlViTForObjectDetection"),
        ("whisper", "WhisperModel"),
        ("wav2vec2", "Wav2Vec2ForSequenceClassification"),
    ],
)
def test_other_heads_are_refused_with_no_need_of_weights(hf, tmp_path, model_type, kind):
    source = saved(tmp_path / "source", hf.AutoConfig.for_model(model_type, architectures=[kind]))
    refused(source, tmp_path / "out", f"is a {kind}")


@pytest.mark.parametrize(
    "config",
    [{"sbert_ce_default_activation_function": "torch.nn.Identity"}, {"finetuning_task": "mrpc"}],
)
def test_other_marks_of_a_model_of_pairs(hf, tmp_path, config):
    source = saved(
        tmp_path, network(hf, "BertForSequenceClassification", **config), tokenizer_of(hf)
    )
    assert text_network(str(source)).fields["input"] == "pair"


def test_one_score_for_a_single_text(hf, spark, tmp_path):
    named = network(hf, "BertForSequenceClassification", id2label={0: "toxic"})
    source = saved(tmp_path / "named", named, tokenizer_of(hf))
    assert text_network(str(source)).fields["activation"] == "sigmoid"
    net = network(hf, "BertForSequenceClassification", num_labels=1)
    source = saved(tmp_path / "source", net, tokenizer_of(hf))
    folder = sparkdeep.convert(source, tmp_path / "out", activation="none")
    check(folder, TEXTS, results(net, tokenizer_of(hf), 24)[0], outputs="scores")


def test_live_models_with_other_heads_are_refused(hf, tmp_path):
    out, text = tmp_path / "out", {"preprocessing": {"max_length": 8, "pooling": "mean"}}
    refused(network(hf, "BertForTokenClassification"), out, "a BertForTokenClassification", **text)
    refused(network(hf, "BertForQuestionAnswering"), out, "a BertForQuestionAnswering")
    refused(network(hf, "BertForMaskedLM"), out, "convert its base_model", **text)
    pairs = network(hf, "BertForSequenceClassification", id2label=ENTAILMENT)
    refused(pairs, out, "pairs of texts. Save it", **text)
    detector = network(hf, "YolosForObjectDetection", image_size=[16, 16])
    steps = STEPS | {"input_size": [3, 16, 16]}
    refused(detector, out, "a YolosForObjectDetection", preprocessing=steps)


def test_other_models_of_sentence_transformers_are_refused(hf, tmp_path):
    from sentence_transformers import SentenceTransformer, SparseEncoder
    from sentence_transformers.sentence_transformer.modules import Router

    def loaded(kind, head):
        folder = saved(tmp_path / head, network(hf, head), tokenizer_of(hf))
        return kind(str(folder), device="cpu")

    plain = sentence_model(hf, tmp_path / "encoder")
    router = Router.for_query_document(list(plain), list(plain))
    for model, message in [
        (loaded(SparseEncoder, "BertForMaskedLM"), "a SparseEncoder"),
        (SentenceTransformer(modules=[router], device="cpu"), r"module .*\.Router"),
        (SentenceTransformer(modules=[plain[0]], device="cpu"), "Add a Pooling"),
    ]:
        folder = tmp_path / re.sub(r"\W", "", message)
        model.save_pretrained(str(folder), create_model_card=False)
        for source in (model, folder):
            refused(source, tmp_path / "out", message)
    plain.save_pretrained(str(tmp_path / "setfit"), create_model_card=False)
    (tmp_path / "setfit" / "model_head.pkl").touch()
    refused(tmp_path / "setfit", tmp_path / "out", "a SetFit classifier")


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("BertModel", {"architectures": ["BertForSequenceClassification"]}, "for classifier.bias"),
        ("BertModel", {"num_hidden_layers": 2}, "no weights for encoder.layer.1"),
        ("BertForTokenClassification", {"architectures": None}, r"has a head \(classifier.bias"),
    ],
)
def test_weights_that_do_not_match_the_configuration(hf, tmp_path, kind, changes, message):
    source = saved(tmp_path / "source", network(hf, kind), tokenizer_of(hf))
    config = json.loads((source / "config.json").read_text())
    (source / "config.json").write_text(json.dumps(config | changes))
    refused(source, tmp_path / "out", message)
