#include "remote/aws_settings.h"

#include <map>
#include <optional>

#include "ckpt/error.h"
#include "remote/environment.h"
#include "support/strings.h"

namespace ckpt::remote {
namespace {

using IniSection = std::map<std::string, std::string>;

/// The indented lines under `s3 =` become `s3.KEY`.
std::optional<IniSection> ini_section(const std::string& text, const std::string& name) {
  std::optional<IniSection> found;
  bool is_inside = false;
  std::string group;
  for (const std::string_view raw : split(text, "\n")) {
    const std::string line = trimmed(raw);
    if (line.starts_with('[')) {
      is_inside = replace_all(trimmed(line.substr(1, line.find(']') - 1)), "\"", "") == name;
      if (is_inside && !found) found.emplace();
      group.clear();
    }
    const std::size_t equals = line.find('=');
    if (!is_inside || equals == line.npos || line.starts_with('#') || line.starts_with(';')) continue;
    if (!raw.starts_with(' ') && !raw.starts_with('\t')) group.clear();
    const std::string key = lower_case(trimmed(line.substr(0, equals)));
    const std::string value = trimmed(line.substr(equals + 1));
    (*found)[group + key] = value;
    if (value.empty()) group = key + '.';
  }
  return found;
}

IniSection read_profile() {
  const std::string name = variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "default");
  const std::string config = text_of_file(path_variable({"AWS_CONFIG_FILE"}, "~/.aws/config"));
  std::optional<IniSection> settings = ini_section(config, "profile " + name);
  if (!settings && name == "default") settings = ini_section(config, name);
  const std::optional<IniSection> keys =
      ini_section(text_of_file(path_variable({"AWS_SHARED_CREDENTIALS_FILE"}, "~/.aws/credentials")), name);
  if (!settings && !keys && name != "default")
    throw Error("AWS's files have no profile " + name, Hint{"check AWS_PROFILE"});
  IniSection profile = keys.value_or(IniSection());
  profile.merge(settings.value_or(IniSection()));
  profile.merge(ini_section(config, "services " + profile["services"]).value_or(IniSection()));
  return profile;
}

}  // namespace

AwsSettings read_aws_settings() {
  IniSection profile = read_profile();
  AwsSettings settings{variable({"AWS_ACCESS_KEY_ID"}), variable({"AWS_SECRET_ACCESS_KEY"}),
                       variable({"AWS_SESSION_TOKEN"})};
  if (settings.access_key.empty())
    settings = {profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]};
  if (settings.access_key.empty() != settings.secret_key.empty())
    throw Error("only one of AWS's access key and secret key is set", Hint{"set both, or neither"});
  profile.try_emplace("region", "us-east-1");
  profile.try_emplace("s3.endpoint_url", profile["endpoint_url"]);
  settings.region = variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]);
  settings.endpoint = variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, profile["s3.endpoint_url"]);
  settings.certificates = variable({"AWS_CA_BUNDLE"}, profile["ca_bundle"]);
  return settings;
}

}  // namespace ckpt::remote
