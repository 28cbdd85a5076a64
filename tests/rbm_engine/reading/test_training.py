import zipfile
from dataclasses import replace

import numpy as np
import pytest

from rbm_engine import (
    Dataset,
    TrainingOptions,
    load,
    model_file,
    read_dataset,
    read_fields,
    train,
    train_reader,
)
from rbm_engine.errors import CheckpointError, InvalidInputError
from rbm_engine.reader_training import fields, run
from rbm_engine.reader_training.fields import KeyedField
from rbm_engine.shipped import SHIPPED_MODEL, SHIPPED_READER
from rbm_engine.training.recipe.options import ReaderOptions

SHIPPED = load(SHIPPED_MODEL)


def test_fields_are_stored_whole():
    splits = {"train": [KeyedField(b"a\0", "007"), KeyedField(b"bc", "")], "test": [KeyedField(b"d", "1")]}
    assert fields.loads(fields.dumps(splits)) == splits


def test_keyed_fields_are_not_read_as_unlabelled_pictures(studio, tmp_path):
    picture, path = studio.save(1 - studio.number("204")[0]), tmp_path / "fields.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.png", picture)
        archive.writestr("labels.csv", "file,text\na.png,2.04\n")
    assert read_fields(path)[0] == {"train": [KeyedField(picture, "204")]}
    with pytest.raises(InvalidInputError, match="read_fields"):
        read_dataset(path)


@pytest.mark.slow
def test_a_resumed_run_ends_with_the_same_weights(studio, monkeypatch):
    monkeypatch.setattr(run, "UPDATES_AN_EPOCH", 1)
    keyed = {"train": [KeyedField(studio.save(1 - studio.number("204")[0]), "204")]}
    checkpoints, options = [], ReaderOptions(epochs=2)

    def on_progress(progress):
        if progress.checkpoint:
            checkpoints.append(progress.checkpoint())

    unbroken = train_reader(SHIPPED, keyed, options, on_progress=on_progress)
    resumed = train_reader(SHIPPED, keyed, options, resume=checkpoints[0])
    assert model_file.dumps(resumed) == model_file.dumps(unbroken)
    assert not np.array_equal(unbroken.reader, np.load(SHIPPED_READER))
    with pytest.raises(CheckpointError):
        train_reader(SHIPPED, keyed, options, seed=1, resume=checkpoints[0])


@pytest.mark.slow
def test_corrections_of_single_digits_keep_the_models_own_reader(studio):
    parent = replace(SHIPPED, reader=np.load(SHIPPED_READER).astype(np.float32))
    digits = Dataset.from_arrays([studio.read(studio.ink())], [4])
    child = train(digits, TrainingOptions(rehearsal=100, classifier={"epochs": 1}), start_from=parent)
    np.testing.assert_array_equal(child.reader, parent.reader)
