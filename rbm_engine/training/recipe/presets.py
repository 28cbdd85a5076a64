"""Each preset, as its differences from the values in options.py. The rules then suit it to the data."""

from rbm_engine.training.recipe.options import Fields, Preset

PRESETS: dict[Preset, Fields] = {
    "default": {},
    "accurate": {
        "hidden_units": [800, 800],
        "validation_fraction": 0.03,
        "pretrain": {"epochs": 20},
        "classifier": {"epochs": 300, "learning_rate": 0.003},
    },
    "generative": {
        "hidden_units": [500, 1000],
        "validation_fraction": 0.05,
        "pretrain": {
            "method": "cd",
            "gradient": "plain",  # its units grow sparser than centred ones, and tell the labels apart better
            "epochs": 50,
            "batch_size": 40,
            "momentum": 0.8,
            "learning_rate": 0.3,
        },
        "classifier": {"method": "wake_sleep"},
    },
    "density": {
        "hidden_units": [128],
        "pretrain": {
            "gradient": "whitened",
            "temperatures": 6,
            "batch_size": 64,
            "learning_rate": 0.7,
            "weight_decay": 1e-5,
            "learn_variance": True,
            "keep_best": True,
        },
        "classifier": None,
    },
    "autoencoder": {
        "hidden_units": [500, 250, 30],
        "validation_fraction": 0.05,
        "pretrain": {"epochs": 30},
        "classifier": {"method": "unrolled"},
    },
    "course": {
        "hidden_units": [300],
        "visible_type": "binary",
        "biases": False,
        "augment": False,
        "precision": "float64",
        "randomness": "course",
        "pretrain": {
            "method": "cd",
            "gradient": "plain",
            "epochs": 100,
            "batch_size": 100,
            "learning_rate": 0.02,
            "schedule": "constant",
            "momentum": 0.9,
            "weight_decay": 0,
            "order": "file",
            "sample_first_hidden": True,
        },
        "classifier": {
            "method": "frozen",
            "epochs": 100,
            "batch_size": 100,
            "learning_rate": 0.09,
            "schedule": "constant",
            "optimiser": "momentum",
            "weight_decay": 0,
            "label_smoothing": 0,
            "order": "file",
        },
    },
}
