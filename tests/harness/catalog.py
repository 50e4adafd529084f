"""Small scripts, and what the catalog's commands say about them."""

import json


def collection(name, source=None):
    """The engine call for `shop.NAME`."""
    return f"mongodb({_source(source)}db <- 'shop', collection <- '{name}')"


def keys(prefix, source=None, database=0):
    return f"redis({_source(source)}database <- {database}, prefix <- '{prefix}')"


def _source(name):
    return "" if name is None else f"source <- '{name}', "


def script(reads, serves, value="IN.n"):
    """Copies the key, and sets `n`. Lines 1 and 2 are the engines."""
    keys_in, keys_out = ("_k" if call.startswith("redis") else "_id" for call in (reads, serves))
    return (
        f"IN-ENGINE: {reads},\nOUT-ENGINE: {serves},\n"
        f"OUT.{keys_out} <- IN.{keys_in},\nOUT.n <- {value}\n"
    )


def copy(reads, serves, value="IN.n"):
    """From one collection to another."""
    return script(collection(reads), collection(serves), value)


def listing(gateway):
    return {view["name"]: view for view in json.loads(gateway.cli("list", "--json").check())}


def refusal(gateway, name, text, *options):
    """What `define` says as it refuses a script, having changed nothing."""
    before = _contents(gateway.catalog)
    result = gateway.cli("define", name, "-", *options, stdin=text)
    assert (result.code, result.stdout) == (1, ""), result
    assert _contents(gateway.catalog) == before
    return result.stderr


def _contents(folder):
    # A gateway writes its measurements whenever it likes.
    paths = (path for path in folder.rglob("*") if "gateways" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}
