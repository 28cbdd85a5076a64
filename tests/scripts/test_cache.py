from scripts.shipped_model.cache import PROJECT, fingerprint

TEMPLATES = "rbm_engine/synthetic/templates.toml"


def test_a_changed_template_or_option_is_not_answered_from_the_cache(tmp_path):
    (copy := tmp_path / TEMPLATES).parent.mkdir(parents=True)
    copy.write_bytes((PROJECT / TEMPLATES).read_bytes())
    first = fingerprint(b"options", project=tmp_path)
    assert fingerprint(b"options", project=tmp_path) == first
    assert fingerprint(b"other options", project=tmp_path) != first
    copy.write_bytes(copy.read_bytes().replace(b"1", b"2", 1))
    assert fingerprint(b"options", project=tmp_path) != first
