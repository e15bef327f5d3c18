"""The overhead of smolforge beside other agents, against one scripted model. docs/peers.md has the method."""
