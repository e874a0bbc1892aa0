"""The seed inputs of each fuzz target, and the tokens that libFuzzer inserts into them."""

DICTIONARY = [
    *",;|/\\\"'`()[]{}<>=:!*?@#%&$+-._ \t\r\n\0a09",
    *"，；｜、：＞（）›→⇒≤≥€¥°²½٣İß™是含有年月日时分秒恤\u0301\u0316\u200b\u2028\ufeff\U0001f3d5",
    *('""', '":"', '{"', '"}', "[{", "}]", "=>", ">>", "<=", "{{", "{%", "\\n", "\\x", "\r\n"),
    *("\\ud83d", "\\u0000", "&amp;", "&quot;", "&#0;", "&#xd800;", "&lt;p", "<p>", "</", "<!["),
    *("<!--", "<script>", "<![CDATA[", "]]>", "<item>", "</item>", "<g:id>", "</g:id>", "&a;"),
    *("null", "None", "NaN", "Infinity", "true", "yes", '"name"', '"value"', '"unit"', "https://"),
    *("[]", "{}", '{"a":1}', "[1]", '"a":', '"products":', '"attributes":', "0001", "+1400"),
    *("1e+99", "1e999", "e-99", "0000", "9999", "99999999999999999999", "1,299", "1.299", "-0"),
    *(" kg", " mg", " cm", " AND ", " has ", " between ", " to ", " or more", "title", "Price"),
    *("+08:00", "T00:00", "24:00", " PM", " UTC", "Jan", "März", "2024", "31/02/", "下午"),
    *("id", "sku", "parent", "variation", "variable", "Tags", "scenes", "archived", "cancelled"),
]

LISTS = [
    "red, green|blue\nred;blue\ngreen/red\nred\ngreen",
    "['a', \"b\\u00e9\", None]\n{a,b}\n('a',)\n['a' 'b\\x41']",
    '"Scratched, works well", Boxed (new, sealed)\n户外、露营，办公',
    "38,40\n40,42\n38\n42\n11,12,\n1,5 kg\n5.20",
]
QUANTITIES = ["1,299.50 kg", "€ 1.299,5", "-1.5e+03 ml", "1'000\"", "12 °c", "1,00,000", "３ 千克"]
STRUCTURED_CELLS = [
    '[{"name": "Colour", "value": ["Grey", 1.5], "unit": "cm"}, {"name": "Fit", "val',
    '{"product_specification"=>[{"key"=>"Fabric", "value"=>"Wool"}, {:fit => nil}]}',
    "{u'a': ('b', None), 'c': {'id': '{\"d\": 1}'}}|{'a': 2}",
    '"a"=>"b", "c"=>NULL',
    "{&quot;a&quot;: true}",
    "Fabric:Cotton, Linen:1:0,Fit:Slim:2:0",
    "20000:101:品牌:Acme;size=M",
]
PATHS = ["Men > Shoes >> Boots, Women -> Tops", "Tops/3/4 sleeve/w/ hood", "家居 › 厨房 &gt; 锅"]
DESCRIPTIONS = [
    "<p>Waterproof <b>sandals</b>.</p><script>x</script><!-- a --><![CDATA[b]]>&nbsp;&#233;",
    "&lt;p&gt;V-neck T恤，防水面料。 It's 1.5 kg\\n{{media url=x}} [vc_row a=b] https://example.com",
]
SCENE_PATTERNS = ['Tags=Camping,"a, b",scene:*,!WEEK*1*,\\!new\nweek 12', "Category@2\na > b"]
COLUMNS = [
    *LISTS,
    "\n".join(QUANTITIES),
    "\n".join(f"{number} {unit}" for number in (1, 20, 300, 450) for unit in ("g", "kg")),
    "yes\nNo\n是\ntrue\nx",
    *(f"{cell}\n{cell}" for cell in STRUCTURED_CELLS + PATHS + DESCRIPTIONS),
]
RULES = [
    "Fabric=Wool|Linen AND title has warm coats => Camping",
    "10 <= Price < 50; Weight > 1,500 g → Office",
    "Price between €1.5 and 20 && has Fabric AND Weight 2 kg or more => Camping",
    "标题包含帐篷且Fabric为Wool且description has waterproof ⇒ 露营",
]
RULE_TABLES = [
    "scene,body,status\nCamping,Fabric=Wool AND Price < 5,approved\n",
    "scene;Fabric;Weight;title;note\nOffice;Wool|Linen;1,5-2;coat;#REF!\n",
    '[{"id": "1", "scene": "Camping", "body": "Fabric=Wool", "status": "rejected"}]',
]
TIMESTAMPS = [
    "2024-12-31 23:59:01 +0800\n2024-01-02T03:04:05.678Z",
    "13/01/26 1:05 PM\n02/01/2026 10.30",
    "2024年1月2日 下午3时04分",
    "Jan 5, 2024 3:04 pm\n05-Feb-24",
    "no date 2024",  # Loads all of dateparser's locales.
    "1700000000\n1700000000000,5",
    "31122024\n1012025",
]
ORDER_LOGS = [
    "user_id,sku,date,order_id,status,quantity\n"
    "u1,a,2024-01-02,1,paid,1\nu1,b,2024-01-03,2,cancelled,-1\nu2,a,2024-01-04,3,paid,2\n",
    "Name,Email,Financial Status,Created at,Lineitem sku,Cancelled at\n"
    "#1,a@example.com,paid,2024-01-02 10:00:00 -0500,a,\n#1,,,,b,\n",
    "customer;product;timestamp;event_type\n1;2;1700000000;view\n1;3;1700000001;purchase\n",
]
TABLES = [
    'id,title,Tags,Price\n1,Tent,"Camping, Sale",1.5\n2,Desk,Office,20\n',
    "Report\n\nsku;name;Tags;Größe\na;Zelt;x|y;1,5\nTotal;;;\n",
    "id\tproperty\tvalue\n1\tTags\tCamping\n1\tFit\tSlim\n",
    "| id | 名称 | Tags |\n|---|---|---|\n| 1 | 帐篷 | 露营 |\n",
]
JSON_FILES = [
    '{"id": 1, "title": "Tent", "Tags": ["a"], "specs": {"size": [1.5, null]}}\n{"id": null}\n',
    '{"id": "a", "title": "b", "scenes": ["c"], "properties": [{"name": "d", "value": "e"}]}\n',
    '{"products": [{"id": 1, "title": "a", "Tags": "b", "variants": [{"sku": "c"}]}]}',
]
PLATFORM_EXPORTS = [
    "Handle,Title,Tags,Option1 Name,Option1 Value,Variant SKU,Variant Price,Image Src,Status\n"
    "a,Tent,Camping,Size,S,a1,1,https://example.com/a.jpg,active\na,,,,M,a2,2,,\n",
    "ID,Type,SKU,Name,Published,Categories,Tags,Parent,Attribute 1 name,Attribute 1 value(s)\n"
    '1,variable,a,Tent,1,A > B,Camping,,Size,"S\\, M, L"\n2,variation,b,Tent S,1,,,id:1,Size,S\n',
    "ID,Typ,Artikelnummer,Name,Veröffentlicht,Schlagwörter,Übergeordnetes Produkt,"
    "Attribut 1 Name,Attribut 1 Wert(e)\n1,variable,a,Zelt,1,x,,Farbe,Rot\n2,variation,,,1,,a,,\n",
    "sku,store_view_code,attribute_set_code,product_type,name,categories,additional_attributes,"
    'configurable_variations\na,,Top,configurable,Tee,A/B,"fit=Slim,x=y","sku=b,size=S"\n'
    "b,,Top,simple,Tee S,,size=S,\n",
    "uuid;sku;enabled;family;categories;parent;name-en_US;weight;weight-unit\n"
    "u;a;1;tents;x,y;p;Tent;2;KILOGRAM\n",
    "Item Type,Product ID,Product Name,Product Code/SKU,Category,Product Custom Fields\n"
    "Product,1,Tent,a,A/B;C,Fit=Slim\n  SKU,2,[S]Colour=Black,b,,\n",
    "Product ID;Active (0/1);Name *;Categories (x,y,z...);Feature(Name:Value:Position)\n"
    "1;1;Tent;A,B;Fit:Slim:1\n",
    "id\titem_group_id\ttitle\tsize\tproduct_detail\na\tg\tTee\tS\tA:Fit:Slim\nb\tg\tTee\tM\t\n",
    "TemplateType=fptcustom\tVersion=1\t\nSeller SKU\tProduct Name\tParent SKU\n"
    "item_sku\titem_name\tparent_sku\na\tTent\t\nb\tTent S\ta\n",
    "id,name,product_tag_ids/name,attribute_line_ids/attribute_id/name,"
    "attribute_line_ids/value_ids/name\n1,Tent,a,Size,S\n,,b,,M\n",
]
XML_FEEDS = [
    '<?xml version="1.0"?><rss xmlns:g="http://base.google.com/ns/1.0"><channel><item>'
    "<g:id>1</g:id><title><![CDATA[Tent]]></title><g:item_group_id>2</g:item_group_id>"
    "<g:product_detail><g:attribute_name>Fit</g:attribute_name>"
    "<g:attribute_value>Slim</g:attribute_value></g:product_detail>"
    "<g:shipping><g:price>1 EUR</g:price></g:shipping></item></channel></rss>",
    '<feed><entry><id>1</id><link href="a"/><summary>b</summary><c>d</c><c>e</c></entry></feed>',
    '<!DOCTYPE rss [<!ENTITY a "b">]><rss><item><id>&a;</id></item></rss>',
]
