version: v2
lint:
  use:
    - STANDARD
  except:
    # result.json says "DECIDED", not "STATUS_DECIDED".
    - ENUM_VALUE_PREFIX
    # Methods return the resource itself, as in Google's API guidelines.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - WIRE_JSON
