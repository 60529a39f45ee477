"""The pixels and the nuclei of a slide's report."""
