# The manual's site. `nox -s docs` builds it with Zensical, which reads MkDocs' settings.
site_name: gramian
site_description: Linear models by every route, on JAX
site_dir: build/site
use_directory_urls: false
exclude_docs: "*.py"
extra_css: [site.css]

nav:
  - Getting started: index.md
  - JAX and optimisation:
      - jax.md
      - descent.md
      - sweeps.md
      - training.md
      - forecast.md
      - solvers.md
  - Models:
      - regression.md
      - penalties.md
      - glm.md
      - bayes.md
  - Judging a model:
      - inference.md
      - selection.md
      - results.md
  - Data and files:
      - frames.md
      - large-data.md
      - saving.md
  - The command:
      - command-line.md
      - study.md
  - Reference:
      - api.md
      - mathematics.md
      - migrating.md
      - performance.md
      - architecture.md
      - changelog.md

validation:
  links:
    not_found: warn
    anchors: warn

theme:
  font: false # so that the site loads nothing from other hosts
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            extensions: [docs/reference.py]
            heading_level: 3
            inherited_members: [scaled, steps_to]
            line_length: 88
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
