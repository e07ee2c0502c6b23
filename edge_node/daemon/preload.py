"""The modules that the fork server imports once, for all camera processes to share."""

import gc

import edge_node.daemon.setup  # noqa: F401

gc.freeze()  # Otherwise garbage collection would write to these objects and defeat copy-on-write sharing.
