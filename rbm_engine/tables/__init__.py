"""Every source becomes a `Sheet`; `infer_schema` finds its columns, and `apply_schema` makes cases."""
