"""smolforge inside an editor: a language server for completion and fixes, and the agent over ACP."""
