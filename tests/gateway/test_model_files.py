import io
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread import archives
from secondread.client.models import STARTER
from secondread.errors import Code, SecondreadError
from secondread.store.parts import Part
from secondread.v1.models_pb2 import Recipe
from secondread_gateway.models import recipes
from secondread_gateway.models.files import FORMAT, ModelFile

MODEL = STARTER.read_bytes()
EDITS = st.lists(st.tuples(st.integers(-400, 400), st.integers(0, 255)), min_size=1, max_size=6)


def with_edits(data, edits):
    changed = bytearray(data)
    for position, value in edits:
        changed[position % len(data)] = value
    return bytes(changed)


def test_a_model_is_written_as_it_was_read():
    assert ModelFile.decode(MODEL).encode() == MODEL


@settings(max_examples=300)
@given(EDITS, st.integers(0, 200))
def test_a_damaged_model_is_refused_or_unchanged(edits, cut):
    with suppress(SecondreadError):
        decoded = ModelFile.decode(with_edits(MODEL, edits)[: len(MODEL) - cut])
        assert decoded == ModelFile.decode(MODEL)


@settings(max_examples=300)
@given(EDITS, st.data())
def test_a_part_with_wrong_bytes_inside_is_refused_or_read_within_its_size(edits, data):
    members = archives.unpack(ModelFile.decode(MODEL).parts["classifier"], "classifier")
    name = data.draw(st.sampled_from(sorted(members)))
    packed = archives.pack(members | {name: with_edits(members[name], edits)})
    with suppress(SecondreadError):
        assert sum(array.nbytes for array in Part.decode(packed).arrays.values()) < len(packed)


def test_a_model_from_a_later_release_says_so():
    model = ModelFile.decode(MODEL)
    model.manifest.format = FORMAT + 1
    with pytest.raises(SecondreadError, match="later release"):
        ModelFile.decode(model.encode())


def test_a_file_that_unpacks_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 1 << 20)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", bytes(2 << 20))
    with pytest.raises(SecondreadError) as caught:
        ModelFile.decode(buffer.getvalue())
    assert caught.value.code == Code.TOO_LARGE


def test_what_is_asked_for_beats_the_preset_which_beats_the_defaults():
    recipe = recipes.complete(Recipe(preset="yang2009", size=500), "chi2-svm")
    assert (recipe.method, recipe.size, recipe.bank, recipe.features) == (
        *("chi2-svm", 500, "lm", "textons"),
    )
    paper = recipes.complete(Recipe(preset="dundar2011", size=500))
    assert (paper.method, paper.segmenter, paper.features, paper.size) == (
        *("mil-svm", "gmm", "paper", 0),
    )


@pytest.mark.parametrize(
    ("name", "version", "cause"),
    [
        ("mitoses", 1, "later release"),
        ("textons", 99, "later release"),
        ("embedding", 1, "damaged"),
    ],
)
def test_a_model_whose_blocks_cannot_be_computed_is_refused(name, version, cause):
    model = ModelFile.decode(MODEL)
    model.manifest.recipe.square_um = 64
    model.manifest.recipe.blocks.add(name=name, version=version)
    with pytest.raises(SecondreadError, match=cause):
        ModelFile.decode(model.encode())
