"""The pages that people read: a slide's report and an evaluation's."""
