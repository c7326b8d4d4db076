# Configuration of Zensical. Build the site with .ci/docs, or preview it with `zensical serve`.
site_name: Firth
site_description: Word, phrase and paragraph vectors from your own text
use_directory_urls: false  # so that the site also works from the file system

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  font: false  # no requests to a font server
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # parse the source; importing it would need Numba and the extras
            docstring_style: google
            docstring_options:
              warnings: false  # a docstring's style must not fail the strict build
            docstring_section_style: list
            extensions: [dataclasses, .ci/expand_options.py, .ci/fence_examples.py, unpack_typeddict]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Guides:
      - training.md
      - corpora.md
      - phrases.md
      - subwords.md
      - documents.md
      - events.md
      - graphs.md
      - vectors.md
      - evaluation.md
      - pictures.md
      - comparing.md
      - long-runs.md
      - gpu.md
      - gensim.md
  - Reference:
      - Commands and names: reference.md
      - api.md
      - method.md
      - format.md
      - benchmarks.md
      - claims.md
  - code.md
