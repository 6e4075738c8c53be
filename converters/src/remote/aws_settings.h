#pragma once

#include <string>

namespace ckpt::remote {

/// From AWS's variables, and else from the profile in its credentials and config files. No service is asked.
struct AwsSettings {
  /// Empty for anonymous requests.
  std::string access_key;
  std::string secret_key;
  std::string session_token;
  std::string region;
  /// Empty for AWS itself.
  std::string endpoint;
  std::string certificates;
};

AwsSettings read_aws_settings();

}  // namespace ckpt::remote
