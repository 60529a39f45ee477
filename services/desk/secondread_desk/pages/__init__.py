"""The pages that need a sign-in. Each handler takes a `Visit`."""
