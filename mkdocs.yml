site_name: shortblock
site_description: Learn, measure and export short-block coded modulation for wireless links
site_dir: build/site
strict: true
use_directory_urls: false # so that it can be read from a folder
watch: [README.md, CHANGELOG.md, src]
hooks: [scripts/site_pages.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            docstring_options: { warnings: false } # a test checks them
            extensions: [scripts/site_pages.py:Examples]
            filters: ["!^_"]
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - Start:
      - index.md
      - tutorial.md
  - Links:
      - links.md
      - frames.md
      - effects.md
  - Modems and codes:
      - modems.md
      - codes.md
      - codebooks.md
      - outer-code.md
  - Learning:
      - training.md
      - matched.md
      - direct-links.md
      - autoencoder.md
      - vae.md
      - onehot.md
  - Measuring:
      - results.md
      - compare.md
      - plots.md
      - theory.md
      - studies.md
      - claims.md
  - On the air:
      - radio.md
      - packets.md
      - export.md
  - Going further:
      - extending.md
      - devices.md
      - performance.md
      - architecture.md
  - Reference:
      - commands.md
      - python.md
      - changelog.md
