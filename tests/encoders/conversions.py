"""Real conversions. They need PyTorch and Hugging Face, so `make test-encoders` runs them."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers

from secondread import SecondreadError, synthetic
from secondread.client.models import STARTER_WITH_ENCODER
from secondread.encoders import DEFAULT_SOURCE, pretrained
from secondread.encoders.conversion import convert, correlation
from secondread.encoders.network import Network
from secondread_gateway.models.files import ModelFile

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def maps_of(file):
    """Of tissue that the conversion was not checked on, with the input that PyTorch would take."""
    side = file.encoder.side_px
    rgb = synthetic.field(False, 5, width_px=side, height_px=side).rgb[None]
    found = Network(file.onnx, side, file.encoder.mpp).maps(rgb)
    return found, torch.tensor(rgb).permute(0, 3, 1, 2) / 255


def normalised(image, mean, std):
    return (image - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(std).view(3, 1, 1)


@pytest.fixture(scope="module")
def default():
    return convert(DEFAULT_SOURCE)


@pytest.fixture
def small_vit(tmp_path):
    config = transformers.ViTConfig(
        hidden_size=32, num_hidden_layers=6, num_attention_heads=2, intermediate_size=64
    )
    config.image_size, config.patch_size = 64, 8
    torch.manual_seed(0)
    transformers.ViTModel(config).save_pretrained(tmp_path / "vit")
    return tmp_path / "vit"


@torch.no_grad()
def test_the_default_gives_blocks_6_8_and_10(default):
    file = default
    found, image = maps_of(file)
    image = normalised(image, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    model = transformers.AutoModel.from_pretrained(DEFAULT_SOURCE)
    states = model(pixel_values=image, output_hidden_states=True).hidden_states

    for maps, block in zip(found, (6, 8, 10), strict=True):
        tokens = states[block][:, 1:].transpose(1, 2).reshape(1, 384, 16, 16)
        assert correlation(maps, tokens.numpy()) > 0.97
    assert (file.encoder.side_px, file.encoder.mpp * 14) == (224, pytest.approx(32))
    assert file.encoder.weight_bits == 8
    assert b"layer.9" in file.onnx and b"layer.10" not in file.onnx


def test_the_default_is_the_encoder_that_the_starter_names(default):
    starter = ModelFile.decode(STARTER_WITH_ENCODER.read_bytes())
    assert starter.manifest.encoder.fingerprint == default.encoder.fingerprint


@torch.no_grad()
def test_a_convolutional_timm_model_is_the_same_encoder_from_the_hub_and_from_a_folder(tmp_path):
    source = "timm/resnet18.a1_in1k"
    file = convert(source)
    found, image = maps_of(file)
    model = timm.create_model(f"hf-hub:{source}", pretrained=True, features_only=True).eval()
    stages = model(normalised(image, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))

    for maps, stage in zip(found, stages[2:], strict=True):
        assert np.allclose(maps, stage.numpy(), atol=1e-3)
    copy = convert(str(shutil.copytree(pretrained.fetch(source), tmp_path / "copy")))
    assert (copy.encoder.name, copy.encoder.source) == ("copy", "")
    assert copy.encoder.fingerprint == file.encoder.fingerprint
    assert str(tmp_path).encode() not in copy.encode()


@torch.no_grad()
def test_a_timm_transformer_is_built_with_the_arguments_from_its_card(tmp_path):
    arguments = {"depth": 6, "embed_dim": 48, "reg_tokens": 4, "img_size": 64, "init_values": 0.5}
    layers = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    model = timm.create_model("vit_tiny_patch16_224", **arguments, **layers).eval()
    config = {"architecture": "vit_tiny_patch16_224", "pretrained_cfg": model.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    options = {name: str(value) for name, value in arguments.items()}
    with pytest.raises(SecondreadError, match="--option"):
        convert(str(tmp_path), "vit", size=64, options=options)
    options |= {"mlp_layer": "SwiGLUPacked", "act_layer": "torch.nn.SiLU"}
    file = convert(str(tmp_path), "vit", 0.5, 64, options=options)
    found, image = maps_of(file)
    blocks = model.forward_intermediates(image * 2 - 1, [2, 3, 4], intermediates_only=True)

    assert file.encoder.mpp == 0.5 and [maps.shape for maps in found] == [(1, 48, 4, 4)] * 3
    assert min(map(correlation, found, (block.numpy() for block in blocks))) > 0.97


def test_settings_that_a_folder_lacks_are_asked_for_and_make_another_encoder(small_vit):
    with pytest.raises(SecondreadError, match="--mean"):
        convert(str(small_vit))
    first = convert(str(small_vit), mean=[0.5] * 3, std=[0.5] * 3).encoder
    stated = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": {"height": 64, "width": 64}}
    (small_vit / "preprocessor_config.json").write_text(json.dumps(stated))

    assert (first.side_px, first.mpp) == (64, 4)
    assert convert(str(small_vit)).encoder.fingerprint == first.fingerprint
    assert convert(str(small_vit), mpp=1).encoder.fingerprint != first.fingerprint
    with pytest.raises(SecondreadError, match="--size"):
        convert(str(small_vit), size=96)


def test_what_is_not_a_whole_image_model_is_refused(small_vit, tmp_path):
    config = json.loads((small_vit / "config.json").read_text())
    (small_vit / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 7}))
    with pytest.raises(SecondreadError, match="would be random"):
        convert(str(small_vit))
    (small_vit / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(SecondreadError, match="could not be loaded"):
        convert(str(small_vit))
    text = transformers.BertConfig(
        vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    transformers.BertModel(text).save_pretrained(tmp_path / "text")
    with pytest.raises(SecondreadError, match="does not take images"):
        convert(str(tmp_path / "text"))
    with pytest.raises(SecondreadError, match="is missing"):
        convert(str(tmp_path), "empty")
