// Where a model's external data may be. A model names files, so without a rule it could read any
// file of whoever runs it.
#pragma once

// The path of the file that a tensor's `location` names. It fails unless that is a plain file
// which, with all links resolved, is
//
// - under the model's folder,
// - beside the file that the model links to, or
// - among the blobs of the Hugging Face cache that holds the model.
const char *external_data_path(const char *model_path, const char *location, const char *tensor);
